"""Vote shares as probabilities. They are raised to one power and rescaled, so their order never changes."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from regrow.export.graph import Graph

_POWERS = np.geomspace(0.5, 5, 13)
_RIVALS = 10  # classes; the rest have next to no votes


def fit_power(shares: np.ndarray, halved: np.ndarray, y: np.ndarray, voting: float) -> float:
    """The power at which the winner's probability is, on average, as high as the winner is often right.

    `shares` come from only that share of the forest's trees, which are both noisier and less often right than
    all of them. `halved` has the votes of half as many, to extrapolate from.
    """
    if not len(y):
        return 1.0
    excess, with_half = (_overconfidence(each, y) for each in (shares, halved))
    expected = excess + (1 - voting) * (excess - with_half)
    return round(float(np.interp(0, np.maximum.accumulate(expected), _POWERS)), 3)


def _overconfidence(shares: np.ndarray, y: np.ndarray) -> np.ndarray:
    leading = -np.partition(-shares, min(_RIVALS, shares.shape[1]) - 1, axis=1)[:, :_RIVALS]
    right = ((shares.argmax(axis=1) == y).sum() + 1) / (len(y) + 2)  # no number of rows proves certainty
    return np.array([sharpened(leading, power).max(axis=1).mean() for power in _POWERS]) - right


def sharpened(shares: np.ndarray, power: float) -> np.ndarray:
    """The power's inverse gives the shares back."""
    raised = shares ** np.float32(power)
    return raised / raised.sum(axis=1, keepdims=True)


def add_sharpened(graph: "Graph", shares: str, power: float) -> str:
    return graph.op("LpNormalization", graph.op("Pow", shares, np.float32(power)), axis=1, p=1)
