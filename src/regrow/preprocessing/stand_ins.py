"""Readings for the rows that were recorded before a sensor was fitted.

Left empty, or filled with one value, they would tell the forest which rows are old, and so their classes.
"""

import numpy as np
import pandas as pd

from regrow.sampling import thinned, thinned_by_class

FEWEST_READINGS = 20
_ROWS, _MOST_OTHERS = 20_000, 64
# Draws come from these few quantiles, so that no tree can learn a true reading by heart.
_MARKS = np.array([0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1])


def stand_ins(cells: pd.Series, others: np.ndarray, classes: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """`cells` with its gaps filled by what the `others` predict, plus a draw from what they leave over.

    A class with readings of its own draws from those. The rest draw from all classes alike, so the sensor
    says nothing about them. `lots` has a number from 0 to 1 for each row.
    """
    is_number = cells.dtype == float
    values, missing = cells.to_numpy(copy=True), (cells.isna() if is_number else cells == "").to_numpy()
    if missing.all() or not missing.any():
        return values
    known = np.flatnonzero(~missing)
    pool = known[thinned_by_class(classes[known], _ROWS, 1)]
    is_measured = is_number and len(np.unique(values[pool])) > FEWEST_READINGS
    expected = _expected(values, others, classes, pool) if is_measured else None
    for members in pd.Series(classes).groupby(classes).indices.values():
        donors, due = members[~missing[members]], members[missing[members]]
        donors = donors if len(donors) >= FEWEST_READINGS else pool
        if expected is None:
            values[due] = np.sort(values[donors])[(lots[due] * len(donors)).astype(int)]
        else:
            values[due] = expected[due] + np.interp(
                lots[due], _MARKS, np.quantile(values[donors] - expected[donors], _MARKS)
            )
    if is_measured:  # on the sensor's own steps, and within what it has read
        steps = np.unique(values[known])
        places = np.searchsorted(steps, values[missing]).clip(max=len(steps) - 1)
        values[missing] = (
            values[missing].clip(steps[0], steps[-1]) if len(steps) > len(known) / 4 else steps[places]
        )
    return values


def _expected(values: np.ndarray, others: np.ndarray, classes: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """By a linear fit within classes, on those other columns that clearly go with this one."""
    both = pd.DataFrame(np.column_stack([values[pool], others[pool]]))
    within = np.nan_to_num((both - both.groupby(classes[pool]).transform("mean")).to_numpy())
    spread = within.std(axis=0).clip(1e-30)
    Z, y = within[:, 1:] / spread[1:], within[:, 0]
    likeness = np.abs(Z.T @ y) / len(y) / spread[0]
    used = np.argsort(-likeness, kind="stable")[
        : min((likeness > 0.2 + 3 / np.sqrt(len(y))).sum(), _MOST_OTHERS)
    ]
    Z, some = Z[:, used], others[thinned(len(others), _ROWS)][:, used]
    weights = np.linalg.solve(Z.T @ Z + (1 + 1e-3 * len(y)) * np.eye(len(used)), Z.T @ y) / spread[1:][used]
    return np.nan_to_num(others[:, used] - np.nanmedian(some, axis=0)) @ weights
