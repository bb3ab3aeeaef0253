"""How finely a column of numbers is written."""

import numpy as np

from regrow.sampling import thinned

MOST_DISCRETE_VALUES = 20
_MOST_DECIMALS = 6


def precision_of(values: np.ndarray) -> int | None:
    """The fewest decimal places that write all the values exactly.

    >>> precision_of(np.array([1.5, 2.25])), precision_of(np.array([1.25e-6, 3e-7]))
    (2, None)
    """
    for decimals in range(_MOST_DECIMALS + 1):
        if all((np.round(part, decimals) == part).all() for part in (values[:64], values)):
            return decimals
    return None


def digits_of(values: np.ndarray) -> int:
    """The significant digits that the values are written to, which is how some instruments round.

    >>> digits_of(np.array([120.5, 0.003, 0.0]))
    4
    """
    most = 0
    for value in np.abs(values[thinned(len(values), 100)]).tolist():
        if (most := max(most, len(f"{value:.14e}".partition("e")[0].rstrip("0")) - 1)) == 15:
            break
    return most


def discrete_values(values: np.ndarray) -> np.ndarray | None:
    """All the values of a column that has only a few, each many times over.

    >>> discrete_values(np.array([1.0, 3.0] * 5)).tolist(), discrete_values(np.arange(10.0))
    ([1.0, 3.0], None)
    """
    if len(np.unique(values[thinned(len(values), 1000)])) > MOST_DISCRETE_VALUES:
        return None
    known = np.unique(values)
    # A steady sensor that reads to two places also has few values, so fractions get less room.
    most = MOST_DISCRETE_VALUES if (known == known.round()).all() else MOST_DISCRETE_VALUES // 2
    return known if len(known) <= min(most, max(len(values) // 3, 1)) else None
