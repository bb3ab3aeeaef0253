"""Bringing columns and targets to a common scale, which a few wild readings do not upset."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from regrow.sampling import thinned

_SAMPLE_ROWS = 4096
_CELLS_A_BLOCK, _FEWEST_ROWS_A_BLOCK = 2**18, 4096
_LARGEST_HALF = float(np.finfo(np.float16).max)
_WILD_GAP = 20  # times the range of all the tamer targets


def evenly_spaced(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else rows.take(thinned(len(rows), most), axis=0)


def in_blocks(work: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """`work(rows)`, a block at a time, to bound memory and stay in the processor's cache."""
    size = max(_CELLS_A_BLOCK // rows.shape[1], _FEWEST_ROWS_A_BLOCK)
    return np.concatenate([work(rows[start : start + size]) for start in range(0, max(len(rows), 1), size)])


def to_half_precision(values: np.ndarray) -> np.ndarray:
    """As float32, but rounded so that float16 can store it."""
    return values.clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16).astype(np.float32)


def narrowed(array: np.ndarray) -> np.ndarray:
    """The array as float16 if that loses nothing, for storage."""
    lossless = array.dtype == np.float32 and np.array_equal(to_half_precision(array), array)
    return array.astype(np.float16) if lossless else array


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

    @classmethod
    def neutral(cls, width: int) -> Self:
        return cls(*np.repeat([[0], [1], [-np.inf], [np.inf]], width, axis=1))

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return (np.clip(values, self.low, self.high) - self.centres) / self.scales

    def select(self, columns: np.ndarray) -> "Scaling":
        return Scaling(*(part[columns] for part in self))
