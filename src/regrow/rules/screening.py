"""Things about the data that a user should hear: drift, leaks and collinear columns."""

import numpy as np
import pandas as pd

_FEWEST_ROWS = 10
_SHIFT = 1.0  # standard deviations
_SPREAD_RATIO = 3.0
_CATEGORY_SHIFT = 0.3
_STANDARD_ERRORS = 4.0
_GIVEAWAY = 0.98


def drift(batch: pd.DataFrame, reference: pd.DataFrame) -> dict[str, str]:
    """The columns in which a batch departs from training rows of the same class, and how."""
    if min(len(batch), len(reference)) < _FEWEST_ROWS:
        return {}
    noise = _STANDARD_ERRORS * np.sqrt(1 / len(batch) + 1 / len(reference))
    new, old = batch.select_dtypes("number"), reference.select_dtypes("number")
    spread = old.std()
    shift, ratio = (new.mean() - old.mean()) / spread, new.std() / spread
    found = {}
    for name in batch:
        if name not in new:
            shares = (
                batch[name]
                .value_counts(normalize=True)
                .sub(reference[name].value_counts(normalize=True), fill_value=0)
            )
            if shares.abs().sum() / 2 > max(_CATEGORY_SHIFT, noise * np.sqrt(len(shares)) / 4):
                found[name] = f"more {shares.idxmax()!r}"
        elif old[name].min() == old[name].max():
            if (new[name].dropna() != old[name].min()).any():
                found[name] = "no longer constant"
        elif abs(shift[name]) > max(_SHIFT, noise):
            found[name] = f"{shift[name]:+.1f} standard deviations"
        elif ratio[name] > _SPREAD_RATIO:
            found[name] = f"{ratio[name]:.0f} times the spread"
    return found


def giveaways(table: pd.DataFrame, target: np.ndarray, is_regression: bool) -> list[str]:
    """The columns that tell the target on their own: sorted by one, neighbouring rows nearly always agree."""
    if len(table) < 2 * _FEWEST_ROWS:
        return []
    shuffled = np.random.default_rng(0).permutation(len(table))  # so that file order breaks no ties
    found = []
    for name in table:
        cells = table[name].to_numpy() if table[name].dtype == float else pd.factorize(table[name])[0]
        ordered = target[shuffled[np.argsort(cells[shuffled], kind="stable")]]
        if is_regression:
            tells = np.mean(np.diff(ordered) ** 2) < 0.002 * target.var()
        else:
            counts = np.bincount(ordered)
            agreeing = np.bincount(ordered[1:], ordered[1:] == ordered[:-1], len(counts))
            tells = np.mean(agreeing[counts > 1] / (counts[counts > 1] - 1)) >= _GIVEAWAY
        if tells:
            found.append(name)
    return found
