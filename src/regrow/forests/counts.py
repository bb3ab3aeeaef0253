"""Parameters that give a number of rows or columns."""

import math
from numbers import Integral

import numpy as np


def how_many(wanted: float | str | None, available: int) -> int:
    """Read a count, a share, "sqrt", "log2" or None (all) as scikit-learn does, but never above `available`.

    >>> [how_many(wanted, 30) for wanted in (4, 0.5, "sqrt", "auto", None, 99)]
    [4, 15, 5, 8, 30, 30]
    """
    if wanted == "auto":  # the extra trees try eight features at the cost of one
        count: float = 8 * math.ceil(math.isqrt(available) / 8)
    elif isinstance(wanted, str):
        count = np.sqrt(available) if wanted == "sqrt" else np.log2(available)
    else:
        count = wanted if isinstance(wanted, Integral) else available * (wanted or 1)
    return max(1, min(int(count), available))


def at_least(wanted: float, n_rows: int) -> int:
    """Read a least number of rows, given as a count or as a share of `n_rows`.

    >>> at_least(5, 30), at_least(0.05, 30)
    (5, 2)
    """
    return int(wanted) if isinstance(wanted, Integral) else math.ceil(wanted * n_rows)
