"""Readings as whole numbers of small steps. Sums of these are exact, so every device gets the same ones."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from regrow.export.graph import Graph


def in_steps(values: np.ndarray, centre: list[float], per_unit: list[float], most: float) -> np.ndarray:
    steps = values - centre
    steps *= per_unit
    return np.rint(steps.clip(-most, most, out=steps), out=steps)


def add_in_steps(graph: "Graph", values: str, centre: list[float], per_unit: list[float], most: float) -> str:
    scaled = graph.op("Mul", graph.op("Sub", values, np.array(centre)), np.array(per_unit))
    return graph.op("Round", graph.op("Clip", scaled, np.float64(-most), np.float64(most)))


def tamed(values: np.ndarray) -> np.ndarray:
    """With any wild readings pulled in, so that a few spikes do not decide a covariance."""
    low, high = np.quantile(values, [0.01, 0.99], axis=0, method="nearest")
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return values.clip(low - reach, high + reach)
