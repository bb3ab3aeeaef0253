"""The margins that keep false alarms within their budget. A fault is named only if one clears its margin."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

if TYPE_CHECKING:
    from regrow.export.graph import Graph

# The budget's shares for faults' labels and for unknown; and for unknown alone, where no fault is known yet.
FOR_FAULTS, FOR_UNKNOWN, FOR_A_MONITOR = 0.4, 0.6, 0.9
_SURE = 0.9  # that the budget will hold
_LEAST_SPREAD, _MOST = 0.05, 0.95  # in shares of the votes; a unanimous vote always counts
_GRID = 4096  # a margin lies between two of these steps, where no device can round a share across it


def leads_of(shares: np.ndarray, healthy: int, voters: int, trees: int) -> np.ndarray:
    """Each class's lead over `healthy` as all the `trees` might give it. `shares` are from a few `voters`.

    Few trees scatter more than many. At most half of that scatter is taken out, as some rows are truly odd.
    """
    leads = (shares - shares[:, [healthy]]).astype(np.float64)
    if voters < 2 or not len(leads):
        return leads
    noise = (shares + shares[:, [healthy]] - leads**2).mean(axis=0) / (voters - 1)
    kept = 1 - np.clip(1 - voters / trees, 0, 0.5) * (noise / (leads.var(axis=0) + 1e-9)).clip(max=1)
    return leads.mean(axis=0) + (leads - leads.mean(axis=0)) * np.sqrt(kept)


def fit_margins(leads: np.ndarray, folds: np.ndarray, rate: float) -> np.ndarray:
    """For each class, the lead over the healthy one that it needs. `leads` are those in healthy rows.

    Each margin goes by how near its class comes to winning such rows, so a fault that never does costs
    nothing. All rise together until a fresh healthy row clears one no more often than `rate`. Where the folds
    disagree, the next run may differ as much again, so a margin also allows for that.
    """
    margins = np.zeros(leads.shape[1])
    if len(leads):
        usual, spread = leads.mean(axis=0), leads.std(axis=0).clip(_LEAST_SPREAD)
        worst = np.sort(np.where(leads > 0, (leads - usual) / spread, 0).max(axis=1))
        margins = usual + spread * worst[-1 - spare_rows(len(worst), rate)]
    if (count := len(np.unique(folds))) > 1:
        peaks = np.array([np.quantile(leads[folds == each], 1 - rate, axis=0) for each in np.unique(folds)])
        # Taken at their word, two or three folds would allow for anything, and no fault would be named.
        reach = scipy.special.stdtrit(max(count - 1, 3), _SURE) * np.sqrt(1 + 1 / count)
        margins = np.maximum(margins, peaks.mean(axis=0) + reach * peaks.std(axis=0, ddof=1))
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


def across_folds(values: np.ndarray, folds: np.ndarray, limit: Callable[..., Any]) -> np.ndarray:
    """Which `values` pass the `limit(values, folds)` of the other folds. Their own would flatter them."""
    passing = np.zeros(values.shape, bool)
    for fold in np.unique(folds):
        own = folds == fold
        others = own if own.all() else ~own
        passing[own] = values[own] > limit(values[others], folds[others])
    return passing


def add_faulty(graph: "Graph", shares: str, healthy: int, margins: np.ndarray) -> str:
    """Whether any fault clears its margin, as bool [rows]."""
    leads = graph.op("Sub", shares, graph.op("Gather", shares, np.array([healthy], np.int64), axis=1))
    best = graph.op("ReduceMax", graph.op("Sub", leads, margins), axes=[1], keepdims=0)
    return graph.op("Greater", best, np.float32(0))
