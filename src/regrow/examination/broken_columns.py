"""Columns that an export or a sensor has spoiled: rescaled, swapped with another, or frozen.

A file is compared with stored rows of its own classes, so that a fault's true readings raise no doubt.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from regrow.examination.findings import Finding, Sample
from regrow.sampling import thinned
from regrow.schemas.verdict import Cause, Check, Gate
from regrow.wording import shortened

_FEWEST_ROWS, _MOST_ROWS = 8, 5000
_RESCALED, _WILDLY_RESCALED = 5.0, 50.0  # times
_STANDS_OUT = 4.0  # times as far off as the usual column: drift moves many columns together
_SWAP_FITS = 4.0  # times better
_EMPTIED = 0.75  # of the rows, beyond the stored share of gaps
_FEW_VALUES, _FEWEST_MOVES = 5, 3
_RESTING = 0.9  # of the stored rows
_FROZEN_SHARE, _FROZEN_BY_CHANCE = 0.25, 1e-6


def broken_columns(file: Sample, stored: Sample, harmed: bool) -> Finding | None:
    """`harmed` says that the published version answers the file badly, so that less proof is needed."""
    alike = stored.at(np.flatnonzero(np.isin(stored.bands, file.bands)))
    if min(len(file.inputs), len(alike.inputs)) < _FEWEST_ROWS:
        return None
    some = file.at(thinned(len(file.bands), _MOST_ROWS))
    ours, theirs, everything = (each.inputs.select_dtypes("number") for each in (some, alike, stored))
    found = dict(_emptied(ours, theirs))
    ours, theirs, everything = (
        each.fillna(everything.median()) if each.isna().any(axis=None) else each
        for each in (ours, theirs, everything)
    )
    swaps = dict(_swapped_text(some.inputs.drop(columns=ours.columns), alike.inputs))
    swaps = swaps or dict(_swapped(ours, some.bands, theirs, alike.bands, harmed))
    found = found or swaps or dict(_rescaled(ours, theirs, everything)) or dict(_frozen(file, alike, harmed))
    certain = bool(found) and found is not swaps
    if not (found := found or dict(_out_of_range(ours, everything))):
        return None
    what = shortened(f"the column {name!r} {how}" for name, how in found.items())
    gate = Gate(code=Check.COLUMNS, result="fail", rows=len(file.inputs), detail=what)
    return Finding(Cause.BROKEN_COLUMN, gate, what, pd.Series(what, file.inputs.index), certain)


def _emptied(ours: pd.DataFrame, theirs: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Such rows are valid only where gaps are filled."""
    gaps = ours.isna().mean()
    for name, share in gaps[gaps > theirs.isna().mean() + _EMPTIED].items():
        yield name, f"is empty in {share:.0%} of the rows"


def _rescaled(
    ours: pd.DataFrame, theirs: pd.DataFrame, everything: pd.DataFrame
) -> Iterator[tuple[str, str]]:
    """The size of its readings and their spread have changed alike, against its classes and all others."""
    if ours.empty:
        return
    sizes, usual, overall = (
        np.quantile(np.abs(each), [0.5, 0.9], axis=0) for each in (ours, theirs, everything)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.log(np.vstack([sizes / usual, sizes / overall]))
        widened = np.log(ours.std() / theirs.std()).to_numpy() * np.sign(ratios[0])
    # Every comparison must agree. A column that is mostly zero has no size to compare.
    agree = np.isfinite(ratios).all(axis=0) & (np.abs(np.sign(ratios).sum(axis=0)) == len(ratios))
    factor = np.where(agree, np.abs(ratios).min(axis=0), 0)
    least = np.log(_RESCALED * (_STANDS_OUT if np.quantile(factor, 0.75) > 0.3 else 1))
    for name in ours.columns[
        (factor > least) & ((widened > factor / 3) | (factor > np.log(_WILDLY_RESCALED)))
    ]:
        if ours[name].isin(everything[name]).all():  # a rating or a set point that stored rows have too
            continue
        yield name, f"looks rescaled: it is around {ours[name].median():.4g}, not {theirs[name].median():.4g}"


def _out_of_range(ours: pd.DataFrame, everything: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Most of its readings lie a whole range beyond any stored one: another unit, or a fault."""
    moved = ours.where(ours != everything.median())  # a column may rest at zero, in any unit
    low, high, middle = (
        everything.min(),
        everything.max(),
        moved.median().where(moved.count() >= _FEWEST_MOVES),
    )
    beyond = np.maximum(middle - high, low - middle) / (high - low).replace(0, np.inf)
    is_alone = (beyond > 0).sum() <= max(2, len(beyond) // 10)
    for name in ours.columns[beyond > (1 if is_alone else _WILDLY_RESCALED)]:
        yield name, f"is far outside its stored range, {low[name]:.4g} to {high[name]:.4g}"


def _swapped(
    ours: pd.DataFrame, classes: np.ndarray, theirs: pd.DataFrame, their_classes: np.ndarray, harmed: bool
) -> Iterator[tuple[str, str]]:
    """Two columns, each far from its own stored readings and close to the other's, class by class."""
    if ours.shape[1] < 2:
        return
    new, old = ours.groupby(classes), theirs.groupby(their_classes)
    counts = new.size()[lambda sizes: sizes.index.isin(their_classes)]
    (means, spreads), (usual, usual_spreads) = (
        (
            each.mean().loc[counts.index].fillna(0).to_numpy(),
            each.std(ddof=0).loc[counts.index].fillna(0).to_numpy(),
        )
        for each in (new, old)
    )
    weights = counts.to_numpy() / counts.sum()
    spread_weights = weights * (counts.to_numpy() >= _FEWEST_ROWS)
    # The squared distance from each of the file's columns to each stored one, in the latter's variance.
    misfit = sum(
        (w @ a**2)[:, None] + w @ b**2 - 2 * (a.T * w) @ b
        for a, b, w in ((means, usual, weights), (spreads, usual_spreads, spread_weights))
    )
    variance = weights @ usual_spreads**2
    misfit = misfit / np.where(variance > 0, variance, np.nan)
    own, noise = np.diag(misfit), 1.5 * (len(counts) + 1) * (1 / counts.sum() + 1 / len(theirs))
    floor = max(noise, np.nanmedian(own)) if own.size > 4 else noise
    better = np.minimum.outer(own, own) / np.maximum(np.maximum(misfit, misfit.T), floor)
    better = np.nan_to_num(better)
    one, other = np.unravel_index(better.argmax(), better.shape)
    if better.max() > (_SWAP_FITS / 2 if harmed else _SWAP_FITS):
        yield ours.columns[one], f"looks swapped with {ours.columns[other]!r}"


def _swapped_text(ours: pd.DataFrame, theirs: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """The same by the share of each category."""
    new, old = ({name: each[name].value_counts(normalize=True) for name in ours} for each in (ours, theirs))

    def misfit(name: str, other: str) -> float:
        return new[name].sub(old[other], fill_value=0).abs().sum() / 2

    own = {name: misfit(name, name) for name in new}
    noise = np.sqrt(1 / len(ours) + 1 / len(theirs))
    for one, other in combinations([name for name in own if own[name] > 2 * noise], 2):
        if min(own[one], own[other]) > _SWAP_FITS / 2 * max(misfit(one, other), misfit(other, one), noise):
            yield one, f"looks swapped with {other!r}"


def _frozen(file: Sample, stored: Sample, harmed: bool) -> Iterator[tuple[str, str]]:
    """One value for much of the file, and for far longer than stored rows of its classes ever keep one."""
    ours, theirs = file.inputs, stored.inputs.sort_index()
    bands = pd.Series(stored.bands, stored.inputs.index).sort_index()
    repeats = (ours == ours.shift()).to_numpy()
    for place in np.flatnonzero(repeats.sum(axis=0) >= max(_FEWEST_ROWS - 1, _FROZEN_SHARE * len(ours))):
        name, runs = ours.columns[place], np.bincount(np.cumsum(~repeats[:, place]))
        value, stays = ours[name].tolist()[runs[: runs.argmax()].sum()], theirs[name] == theirs[name].shift()
        if runs.max() < _FROZEN_SHARE * len(ours) or _rests_at(value, theirs[name]):
            continue
        # A file may fairly be all of one machine type or set point, or be sorted by it.
        if not harmed and (theirs[name].dtype != float or theirs[name].nunique() <= _FEW_VALUES):
            continue
        # The stored rows are a sample, so each step between them stands for several.
        step = np.median(np.diff(theirs.index))
        longest = stays.groupby([bands, (~stays).cumsum()]).sum().groupby(level=0).max() * step + 1
        usual_run, usual_share = (
            each.reindex(file.bands).median() for each in (longest, stays.groupby(bands).mean())
        )
        by_chance = len(ours) * max(usual_share, 1 / len(stays)) ** (runs.max() - 1)
        if runs.max() >= 3 * usual_run and by_chance < _FROZEN_BY_CHANCE:
            yield name, f"is frozen at {value!r} for {runs.max():,} rows"


def _rests_at(value: object, cells: pd.Series) -> bool:
    """Whether a column leaves this value only rarely, or in spells, as rainfall leaves zero."""
    there = (cells == value).to_numpy()
    in_spells = (there[:-1] & ~there[1:]).mean() < there.mean() * (1 - there.mean()) / 2
    return bool(there.mean() > (0.5 if in_spells else _RESTING))
