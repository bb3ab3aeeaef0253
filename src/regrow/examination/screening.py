"""Things about the data that a user should hear: drift and leaks."""

import numpy as np
import pandas as pd

_FEWEST_ROWS = 10
_SPREAD_RATIO = 3.0
_CATEGORY_SHIFT = 0.3
_STANDARD_ERRORS = 4.0
_GIVEAWAY = 0.98
_MOST_VALUES = 20


def drift(batch: pd.DataFrame, reference: pd.DataFrame, least: float = 1.0) -> dict[str, str]:
    """The columns in which a batch departs from training rows of the same class, and how.

    A shift counts from `least` standard deviations.
    """
    if min(len(batch), len(reference)) < _FEWEST_ROWS:
        return {}
    noise = _STANDARD_ERRORS * np.sqrt(1 / len(batch) + 1 / len(reference))
    new, old = batch.select_dtypes("number"), reference.select_dtypes("number")
    spread, steady = old.std(), old.min() == old.max()
    shift, ratio = (new.mean() - old.mean()) / spread, new.std() / spread
    moved = steady & ((new.min() < old.min()) | (new.max() > old.max()))
    found = {
        name: f"{each:.0f} times the spread"
        for name, each in ratio[~steady & (ratio > _SPREAD_RATIO)].items()
    }
    shifted = shift[~steady & (shift.abs() > max(least, noise))]
    found |= {name: f"{each:+.1f} standard deviations" for name, each in shifted.items()}
    found |= dict.fromkeys(new.columns[moved], "no longer constant")
    for name in batch.columns.difference(new.columns):
        ours, theirs = (each[name].value_counts(normalize=True) for each in (batch, reference))
        shares = ours.sub(theirs, fill_value=0)
        if shares.abs().sum() / 2 > max(_CATEGORY_SHIFT, noise * np.sqrt(len(shares)) / 4):
            found[name] = f"more {shares.idxmax()!r}"
    return {name: found[name] for name in batch.columns.tolist() if name in found}


def tells_quantity(cells: pd.Series, target: np.ndarray) -> bool:
    """Whether a column gives a quantity away: sorted by it, neighbouring rows have nearly the same."""
    return bool(np.mean(np.diff(_sorted_by(cells, target)) ** 2) < 0.002 * target.var())


def classes_told(cells: pd.Series, classes: np.ndarray) -> list[int]:
    """The classes that a column gives away, as codes: all of them, or the smaller side of a split."""
    counts, ordered = np.bincount(classes), _sorted_by(cells, classes)
    agreeing = np.bincount(ordered[1:], ordered[1:] == ordered[:-1], len(counts))
    if np.mean(agreeing[counts > 1] / (counts[counts > 1] - 1)) >= _GIVEAWAY:
        return np.flatnonzero(counts).tolist()
    # A sensor may fairly tell one fault. A flag or a code that does has usually been filled in afterwards.
    values = pd.factorize(cells, use_na_sentinel=False)[0]
    judged, sizes = counts >= _FEWEST_ROWS, np.bincount(values)
    for value in np.argsort(-sizes)[: min((sizes >= _FEWEST_ROWS).sum(), _MOST_VALUES)]:
        shares = np.bincount(classes, values == value, len(counts)) / counts.clip(1)
        inside, outside = judged & (shares >= _GIVEAWAY), judged & (shares <= 1 - _GIVEAWAY)
        if inside.any() and outside.any() and (inside | outside)[judged].all():
            return np.flatnonzero(min(inside, outside, key=lambda side: counts[side].sum())).tolist()
    return []


def _sorted_by(cells: pd.Series, target: np.ndarray) -> np.ndarray:
    shuffled = np.random.default_rng(0).permutation(len(cells))  # so that file order breaks no ties
    values = cells.to_numpy() if cells.dtype == float else pd.factorize(cells)[0]
    return target[shuffled[np.argsort(values[shuffled], kind="stable")]]
