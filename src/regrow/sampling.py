"""Samples that need no random numbers."""

import numpy as np
import pandas as pd


def thinned(count: int, most: int) -> np.ndarray:
    """At most `most` of the positions below `count`, evenly spread.

    >>> thinned(10, 4).tolist()
    [0, 3, 6, 9]
    """
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)


def thinned_by_class(classes: np.ndarray, total: int, fewest: int) -> np.ndarray:
    """Positions, class after class. Each class gets an equal part of `total`, or `fewest` if that is more.

    >>> thinned_by_class(np.array([1, 1, 1, 0]), 4, 1).tolist()
    [3, 0, 2]
    """
    members = pd.Series(classes).groupby(classes).indices.values()
    most = max(total // max(len(members), 1), fewest)
    return np.concatenate([np.empty(0, int), *(each[thinned(len(each), most)] for each in members)])
