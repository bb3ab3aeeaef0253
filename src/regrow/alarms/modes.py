"""Candidate operating modes: ways to cut healthy rows into ever more clouds."""

from itertools import combinations

import numpy as np
import scipy

from regrow.sampling import thinned

FEWEST_ROWS, MOST_MODES = 20, 8
_PIECES = 14


def cuts(points: np.ndarray) -> list[np.ndarray]:
    """Each row's mode, for two modes and up. `points` have a few directions, in standard deviations.

    k-means alone would as soon halve a cloud as part two, so its pieces are joined again by their shapes.
    """
    count = min(_PIECES, len(points) // (2 * FEWEST_ROWS))
    if count < 2:
        return []
    centres = scipy.cluster.vq.kmeans(points[thinned(len(points), 1000)], count, iter=1, thresh=1e-3, seed=0)[
        0
    ]
    sizes = np.bincount(scipy.cluster.vq.vq(points, centres)[0], minlength=len(centres))
    modes = scipy.cluster.vq.vq(points, centres[sizes >= FEWEST_ROWS])[0]
    with_ones = np.column_stack([np.ones(len(points)), points])
    moments = {
        each: with_ones[modes == each].T @ with_ones[modes == each] for each in np.unique(modes).tolist()
    }
    found = []
    while len(moments) > 1:
        found += [modes] * (len(moments) <= MOST_MODES)
        pairs = list(combinations(moments, 2))
        ones, others = (np.array([moments[pair[side]] for pair in pairs]) for side in (0, 1))
        kept, gone = pairs[(_cost(ones + others) - _cost(ones) - _cost(others)).argmin()]
        moments[kept], modes = moments[kept] + moments.pop(gone), np.where(modes == gone, kept, modes)
    return found[::-1]


def _cost(moments: np.ndarray) -> np.ndarray:
    """Of describing each cloud's rows by one normal distribution."""
    counts = moments[:, 0, 0]
    logs = np.linalg.slogdet(moments / counts[:, None, None] + 1e-4 * np.eye(moments.shape[1]))[1]
    return counts * (logs / 2 - np.log(counts))
