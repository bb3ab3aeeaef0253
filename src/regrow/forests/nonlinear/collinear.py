"""Finding columns that repeat one another."""

import numpy as np

from regrow.forests.nonlinear.scaling import evenly_spaced

_COLLINEAR = 0.95
_SAMPLE_ROWS = 10_000

Pair = tuple[int, int, float]


def collinear_pairs(readings: np.ndarray) -> list[Pair]:
    """The pairs of columns whose correlation is beyond 0.95 either way, with that correlation."""
    sample = evenly_spaced(readings, _SAMPLE_ROWS).astype(np.float64)
    sample -= sample.mean(axis=0)
    lengths = np.linalg.norm(sample, axis=0)
    sample /= np.where(lengths > 0, lengths, 1)
    correlations = np.triu(sample.T @ sample, 1).clip(-1, 1)
    return [
        (int(i), int(j), float(correlations[i, j])) for i, j in np.argwhere(abs(correlations) > _COLLINEAR)
    ]


def without_repeats(columns: np.ndarray, pairs: list[Pair]) -> np.ndarray:
    """The columns that remain when each one that repeats an earlier, remaining one is dropped."""
    kept, dropped = set(columns.tolist()), set()
    for first, second, _ in pairs:
        if first in kept and first not in dropped:
            dropped.add(second)
    return np.setdiff1d(columns, np.array(list(dropped), int))
