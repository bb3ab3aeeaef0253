"""Tests and intervals that count stretches of rows, because neighbours err together."""

import numpy as np
import pandas as pd
import scipy

from regrow.schemas.verdict import Interval

_LEVEL = 0.9
_FEWEST_STRETCHES = 5
_MUCH_FINER = 4  # times


def stretches(errors: np.ndarray, classes: pd.Series, groups: np.ndarray | None = None) -> np.ndarray:
    """A number for each row's stretch: its class's group or recording, or else a run of its class's rows."""
    numbers, used = np.empty(len(errors), np.int64), 0
    for members in classes.groupby(classes.to_numpy()).indices.values():
        own = np.zeros(1, int) if groups is None else pd.factorize(groups[members])[0]
        count = _stretch_count(errors[members])
        if not 0 < own.max() < _MUCH_FINER * count:  # many short groups may still err together
            own = np.arange(len(members)) * count // len(members)
        numbers[members], used = used + own, used + own.max() + 1
    return numbers


def chance_of_rise(rises: np.ndarray, stretch: np.ndarray) -> float:
    """How often a mean this far above zero would come by chance: a one-sided t-test over stretches."""
    noise, count = _standard_error(rises, np.ones(len(rises)), stretch)
    if count < 2 or rises.mean() <= 0:
        return 1.0
    return float(scipy.special.stdtr(count - 1, -rises.mean() / noise)) if noise else 0.0


def chance_of_losses(lost: int, gained: int) -> float:
    """The same, were every row a stretch of its own: McNemar's exact test."""
    return float(scipy.special.bdtrc(lost - 1, lost + gained, 0.5)) if lost else 1.0


def mean_interval(values: np.ndarray, stretch: np.ndarray) -> Interval:
    noise, count = _standard_error(values, np.ones(len(values)), stretch)
    reach = noise * _critical(count)
    return float(values.mean() - reach), float(values.mean() + reach)


def share_interval(
    right: np.ndarray,
    stretch: np.ndarray,
    classes: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> Interval:
    """Wilson's, on as many rows as these are worth. The mix of `classes` is taken as given."""
    weights = np.ones(len(right)) if weights is None else weights
    share, worth = np.average(right, weights=weights), weights.sum() ** 2 / (weights**2).sum()
    usual = 0 if classes is None else (np.bincount(classes, right) / np.bincount(classes).clip(1))[classes]
    noise, count = _standard_error(right - usual, weights, stretch)
    z = _critical(count)
    worth = min(worth, share * (1 - share) / noise**2) if noise > 1e-9 else min(worth, count)
    middle, reach = (
        share + z**2 / (2 * worth),
        z * np.sqrt(share * (1 - share) / worth + (z / worth / 2) ** 2),
    )
    low, high = np.clip((middle + np.array([-reach, reach])) / (1 + z**2 / worth), 0, 1)
    return float(low), float(high)


def _critical(count: int) -> float:
    return float(scipy.special.stdtrit(max(count - 1, 1), (1 + _LEVEL) / 2))


def _standard_error(values: np.ndarray, weights: np.ndarray, stretch: np.ndarray) -> tuple[float, int]:
    """Of the weighted mean, and how many stretches it rests on."""
    if not len(values):
        return 0.0, 0
    sums = np.bincount(pd.factorize(stretch)[0], weights * (values - np.average(values, weights=weights)))
    return float(np.sqrt((sums**2).sum() * len(sums) / max(len(sums) - 1, 1)) / weights.sum()), len(sums)


def _stretch_count(errors: np.ndarray) -> int:
    """Runs are long enough once longer ones no longer vary more, for their length, than they do."""
    counts, spreads = len(errors) >> np.arange(1, 32), []
    counts = np.append(counts[counts > _FEWEST_STRETCHES], _FEWEST_STRETCHES)
    if len(errors) < 2 * _FEWEST_STRETCHES or not np.ptp(errors):
        return len(errors)
    errors = pd.Series(errors).rank().to_numpy()  # or two wild errors side by side would pass for order
    for count in counts:
        sums = np.bincount(np.arange(len(errors)) * count // len(errors), errors - errors.mean())
        spreads.append((sums**2).sum() * count / (count - 1) / len(errors) / errors.var())
    spread = np.array(spreads)
    if not (spread > scipy.special.chdtri(counts - 1, 0.002) / (counts - 1)).any():
        return len(errors)
    return int(counts[(spread >= 0.7 * spread.max()).argmax()])
