"""Novelty on one scale for all classes, so that one whose rows wander does not blunt it for the rest."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from regrow.forests.novelty import CEILING, threshold

if TYPE_CHECKING:
    from regrow.export.graph import Graph

_FEWEST_ROWS, _HIGH = 20, 0.95


def fit_scales(novelty: np.ndarray, winners: np.ndarray, classes: int) -> np.ndarray:
    """Only half of each class's difference from the rest is evened out, since much of it is chance."""
    rows = pd.Series(novelty).clip(upper=CEILING).groupby(winners)
    highs = rows.quantile(_HIGH)[rows.size() >= _FEWEST_ROWS]
    return np.sqrt(highs.median() / highs).reindex(range(classes), fill_value=1).round(3).to_numpy(np.float32)


def scaled(novelty: np.ndarray, winners: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """A row that is out of reach of all training rows stays so."""
    return np.maximum(novelty * scales[winners], novelty * (novelty > CEILING))


def add_scaled(graph: "Graph", novelty: str, winners: str, scales: list[float]) -> str:
    evened = graph.op("Mul", novelty, graph.op("Gather", np.array(scales, np.float32), winners))
    return graph.op("Max", evened, graph.op("ThresholdedRelu", novelty, alpha=CEILING))


def limit_for(novelty: np.ndarray, rate: float) -> float:
    """Rows out of reach are unknown at any limit. They may use up half of `rate`, but no more."""
    within = novelty[novelty <= CEILING]
    return threshold(within, max(rate - 1 + len(within) / max(len(novelty), 1), rate / 2))
