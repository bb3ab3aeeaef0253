"""Bringing columns and targets to a common scale, which a few wild readings do not upset."""

from typing import NamedTuple, Self

import numpy as np

_SAMPLE_ROWS = 4096


def evenly_spaced(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else rows.take(np.linspace(0, len(rows) - 1, most).astype(int), axis=0)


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
