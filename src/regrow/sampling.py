"""Samples that need no random numbers."""

import numpy as np


def thinned(count: int, most: int) -> np.ndarray:
    """At most `most` of the positions below `count`, evenly spread.

    >>> thinned(10, 4).tolist()
    [0, 3, 6, 9]
    """
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)
