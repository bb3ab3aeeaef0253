"""Missing readings, turned into numbers that the trees can compare.

A gap reads as its column's fill. A column that had gaps in training also gets a flag: a further reading,
one at a gap and zero elsewhere, so that a split can ask whether the reading was there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_SAMPLE_ROWS = 1024


class Gaps(NamedTuple):
    """What stands in for a gap, and where gaps are flagged.

    >>> values = np.array([[1, 5], [np.nan, 6], [2, 7], [9, 8]], np.float32)
    >>> Gaps.of(values).closed(values)[:2].tolist()
    [[1.0, 5.0, 0.0], [2.0, 6.0, 1.0]]
    """

    fills: np.ndarray  # float32, after offsets: one for each column
    flagged: np.ndarray  # int64: the column behind each flag. The flags follow the columns

    @classmethod
    def of(cls, values: np.ndarray, categorical: Sequence[int] = ()) -> "Gaps":
        """A fill is the column's median. Among categories it is one of its own, which needs no flag."""
        sample = np.sort(values[:: len(values) // _SAMPLE_ROWS + 1], axis=0)
        fills, gappy = sample[len(sample) // 2].copy(), _columns_with_gaps(values)
        for column in gappy:
            known = np.sort(values[~np.isnan(values[:, column]), column])
            fills[column] = known[len(known) // 2] if len(known) else 0
        for place in categorical:
            fills[place] = np.nanmin(values[:, place], initial=0) - 1
        return cls(fills, np.setdiff1d(gappy, categorical).astype(np.int64))

    @staticmethod
    def unflagged_arrays(fills: np.ndarray) -> dict[str, np.ndarray]:
        """What `restore` needs for a forest that was saved without any."""
        return {"gaps_.fills": fills.astype(np.float32), "gaps_.flagged": np.empty(0, np.int64)}

    def extended(self, values: np.ndarray) -> "Gaps":
        """With flags for the columns whose first gaps are here. They go last, so that no reading moves."""
        new = [column for column in _columns_with_gaps(values) if column not in self.flagged]
        return self._replace(flagged=np.append(self.flagged, new)) if new else self

    def closed(self, values: np.ndarray) -> np.ndarray:
        """`values` with each gap filled, and then the flags."""
        gaps = np.isnan(values)
        filled = np.where(gaps, self.fills, values) if gaps.any() else values
        return np.hstack([filled, gaps.take(self.flagged, axis=1)]) if len(self.flagged) else filled

    def widened(self, readings: np.ndarray) -> np.ndarray:
        """Readings from before the latest flags, which therefore had no gaps there."""
        lacking = len(self.fills) + len(self.flagged) - readings.shape[1]
        return np.pad(readings, [(0, 0), (0, lacking)]) if lacking else readings


def _columns_with_gaps(values: np.ndarray) -> list[int]:
    gaps = np.isnan(values)
    return np.flatnonzero(gaps.any(axis=0)).tolist() if gaps.any() else []
