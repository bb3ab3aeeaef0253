"""Which sensors the answers rest on, and how long each may fairly hold one value."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from regrow.sampling import thinned_by_class
from regrow.schemas.dataset import Readings

_ROWS, MOST_SENSORS, _CELLS_AT_ONCE = 500, 64, 2**20
_SAFE_SUPPORT, _FEWEST_ROWS = 0.5, 8
_MATTERS = 0.3  # of one class's safe answers, changed by a gap
USUAL_GAPS = 0.01  # of the training rows; with more, the forest has learned what a gap means
_SHORTEST_FREEZE, _LONGER = 10, 3  # rows; times the longest run in training


def probed_rows(classes: np.ndarray, history: int) -> np.ndarray:
    """Fewer, where each brings a window of rows with it."""
    total = max(_ROWS // history, _ROWS // 5)
    return thinned_by_class(classes, total, _FEWEST_ROWS)[: 2 * _ROWS]


def reliance(
    votes: Callable[[Readings], np.ndarray], readings: Readings, y: np.ndarray, gaps: pd.Series
) -> dict[str, float]:
    """A weight for each sensor. A row is unknown if those of its missing sensors add up to one.

    That takes half of all sensors, or one whose gap would change a good part of some class's answers.
    `votes` answers any number of copies of `readings`. `gaps` has each sensor's share of them in training,
    most important sensor first.
    """
    weights = pd.Series(0.0, gaps.index)
    safe = votes(readings)[np.arange(len(y)), y] >= _SAFE_SUPPORT
    sizes = np.bincount(y, safe, 1).clip(_FEWEST_ROWS)
    probed = gaps.index[gaps <= USUAL_GAPS][: MOST_SENSORS if len(y) else 0]
    at_once = max(_CELLS_AT_ONCE // max(readings.table.size, 1), 1)
    for first in range(0, len(probed), at_once):
        names = probed[first : first + at_once]
        changed = (votes(_blanked(readings, names)).argmax(axis=1).reshape(len(names), -1) != y) & safe
        weights[names] = [(np.bincount(y, each) / sizes).max() / _MATTERS for each in changed]
    return np.maximum(weights, 2 / len(weights)).clip(upper=1).add(0.0005).round(3).to_dict()


def _blanked(readings: Readings, names: pd.Index) -> Readings:
    """A copy without each of these sensors, end to end."""
    table, windows = readings
    copies = table.iloc[np.tile(np.arange(len(table)), len(names))].reset_index(drop=True)
    starts = len(table) * np.arange(len(names))
    for name, start in zip(names, starts, strict=True):
        copies.loc[start : start + len(table) - 1, name] = np.nan if table[name].dtype == float else ""
    return Readings(copies, None if windows is None else np.concatenate([windows + each for each in starts]))


def freezing(readings: pd.DataFrame, classes: pd.Series) -> tuple[dict[str, int], dict[str, list[str]]]:
    """After how many equal readings each sensor is frozen, and the classes in which that is usual."""
    longest, matrix = {}, readings.to_numpy()
    for label, rows in classes.groupby(classes).indices.items():
        values, places = matrix[rows[-20_000:]], np.arange(len(rows[-20_000:]))[:, None]
        moved = np.diff(values, axis=0, prepend=np.nan) != 0
        longest[label] = 1 + (places - np.maximum.accumulate(places * moved)).max(axis=0)
    runs = pd.DataFrame(longest, readings.columns)
    limits = (_LONGER * runs.quantile(0.5, axis=1, interpolation="lower")).clip(_SHORTEST_FREEZE).astype(int)
    steady = {
        name: list(runs.columns[row])
        for name, row in zip(runs.index, runs.ge(limits, axis=0).to_numpy(), strict=True)
        if row.any()
    }
    return limits.to_dict(), steady
