"""Bringing columns and targets to a common scale, which a few wild readings do not upset."""

from typing import NamedTuple, Self

import numpy as np

from regrow.sampling import thinned

_SAMPLE_ROWS = 4096
_WILD_GAP = 20  # times the range of all the tamer targets


def evenly_spaced(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else rows.take(thinned(len(rows), most), axis=0)


def tamed(y: np.ndarray) -> np.ndarray:
    """Targets, with the few that stand utterly apart, such as a -9999, pulled in to the rest's range.

    Every leaf leans toward the root's model, so one such row would spoil all. A long tail has no such gap.

    >>> float(tamed(np.r_[np.arange(500.0), 1e6]).max())
    499.0
    """
    few = len(y) // 200 + 1
    if len(y) < 50:
        return y
    ordered = np.sort(y)

    def limit(rising: np.ndarray) -> float:
        tail = rising[-few - 1 :]
        reach = tail[:-1] - rising[few]
        apart = (np.diff(tail) > _WILD_GAP * reach) & (reach > 0)
        return tail[apart.argmax() if apart.any() else -1]

    return np.clip(y, -limit(-ordered[::-1]), limit(ordered))


class Scaling(NamedTuple):
    """Each column's centre and scale, and the limits that readings are held to in leaf models."""

    centres: np.ndarray
    scales: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        lowest, highest = values.min(axis=0).astype(np.float64), values.max(axis=0).astype(np.float64)
        sample = np.sort(evenly_spaced(values, _SAMPLE_ROWS), axis=0).astype(np.float64)
        tail, span = len(sample) // 100, highest - lowest
        centres = sample[len(sample) // 2]
        scales = (np.clip(sample, sample[tail], sample[-1 - tail]) - centres).std(axis=0)
        scales = np.where(scales > 0, scales, np.where(span > 0, span, 1.0))
        return cls(centres, scales, lowest - span, highest + span)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return (np.clip(values, self.low, self.high) - self.centres) / self.scales

    def select(self, columns: np.ndarray) -> "Scaling":
        return Scaling(*(part[columns] for part in self))
