"""The margins that keep false alarms within their budget. A fault is named only if one clears its margin."""

from typing import TYPE_CHECKING

import numpy as np
import scipy

if TYPE_CHECKING:
    from regrow.export.graph import Graph

_SURE = 0.9  # that the budget will hold
_LEAST_SPREAD, _MOST = 0.05, 0.95  # in shares of the votes; a unanimous vote always counts
_GRID = 4096  # a margin lies between two of these steps, where no device can round a share across it


def fit_margins(shares: np.ndarray, folds: np.ndarray, healthy: int, rate: float) -> np.ndarray:
    """For each class, the lead over `healthy` that it needs. `shares` are healthy rows' out-of-fold votes.

    Each margin goes by how near its class comes to winning such rows, so a fault that never does costs
    nothing. All rise together until a fresh healthy row clears one no more often than `rate`. Where the folds
    disagree, the next run may differ as much again, so a margin also allows for that.
    """
    leads = (shares - shares[:, [healthy]]).astype(np.float64)
    margins = np.zeros(shares.shape[1])
    if len(leads):
        usual, spread = leads.mean(axis=0), leads.std(axis=0).clip(_LEAST_SPREAD)
        worst = np.sort(np.delete((leads - usual) / spread, healthy, axis=1).max(axis=1))
        margins = usual + spread * worst[-1 - spare_rows(len(worst), rate)]
    if (count := len(np.unique(folds))) > 1:
        peaks = np.array([np.quantile(leads[folds == each], 1 - rate, axis=0) for each in np.unique(folds)])
        reach = scipy.special.stdtrit(count - 1, _SURE) * np.sqrt(1 + 1 / count)
        margins = np.maximum(margins, peaks.mean(axis=0) + reach * peaks.std(axis=0, ddof=1))
    margins[healthy] = 0
    return ((np.floor(margins.clip(0, _MOST) * _GRID) + 1.37) / _GRID).astype(np.float32)


def spare_rows(count: int, rate: float) -> int:
    """How many of these rows may pass a limit, if fresh rows are to pass it no more often than `rate`.

    >>> spare_rows(100, 0.01), spare_rows(1000, 0.01), spare_rows(100_000, 0.01)
    (0, 5, 959)
    """
    return max(int((scipy.special.bdtr(np.arange(count), count, rate) <= 1 - _SURE).sum()) - 1, 0)


def decide(shares: np.ndarray, healthy: int, margins: np.ndarray) -> np.ndarray:
    """Each row's class: the one with most votes if any fault clears its margin, and else `healthy`."""
    return np.where((shares - shares[:, [healthy]] > margins).any(axis=1), shares.argmax(axis=1), healthy)


def decide_across_folds(shares: np.ndarray, folds: np.ndarray, healthy: int, rate: float) -> np.ndarray:
    """Healthy rows, each under margins from the other folds. Their own would flatter them."""
    chosen = np.empty(len(shares), np.int64)
    for fold in np.unique(folds):
        own = folds == fold
        others = own if own.all() else ~own
        chosen[own] = decide(shares[own], healthy, fit_margins(shares[others], folds[others], healthy, rate))
    return chosen


def add_faulty(graph: "Graph", shares: str, healthy: int, margins: np.ndarray) -> str:
    """Whether any fault clears its margin, as bool [rows]."""
    leads = graph.op("Sub", shares, graph.op("Gather", shares, np.array([healthy], np.int64), axis=1))
    best = graph.op("ReduceMax", graph.op("Sub", leads, margins), axes=[1], keepdims=0)
    return graph.op("Greater", best, np.float32(0))
