"""Choosing the settings that were not given, by walking downhill on pilot forests' error."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from regrow.forests.folds import Folds
from regrow.forests.nonlinear.bagging import runs_as_folds
from regrow.forests.nonlinear.pilots import NO_SLOPES, Choice, Pilots, Training
from regrow.sampling import thinned

ALPHAS = (0.01, 0.2, 2.0, 12.0, 80.0, 1000.0, NO_SLOPES)
SOFTNESSES = (0.0, 0.5, 1.0)
_LEAF_SIZES = (3, 8, 20, 50, 125, 300, 1000)
_COLUMN_COUNTS = (128, 64, 32, 16, 10, 6, 4)
_FIRST_ALPHA, _FIRST_COLUMN_COUNT = 2.0, 32
# Where this share of the variance is left, pilots are too noisy to find their own way to a firm penalty.
_MOSTLY_NOISE, _ALPHA_FOR_NOISE = 0.5, 80.0

# Leaves grow with the rows that a tree draws, so that any forest still fits a device.
_MOST_LEAVES, _LEAVES_TO_FOLLOW_NOISE = 3200, 200
_FEWEST_ROWS, _FEWEST_ROWS_FOR_SOFT_TREES, _FEWEST_COLUMNS_TO_SCREEN = 20, 200, 10
# On a table this small, pilots are noisy, and any forest is small and quick.
_SMALL_TABLE = 2000
# A simpler forest is smaller and steadier, which is worth this much squared error.
_TOLERANCE = 1.01
# In a table of this many cells, twice the columns cost so much time and space that they must gain more.
_HUGE_TABLE, _GAIN_IF_HUGE = 2_000_000, 1 / 1.1
_CLEAR_GAIN = 1 / 1.02
# The trees of a long table have many times the pilots' rows, so large leaves serve them better than it seems.
_LONG_TABLE, _TOLERANCE_IF_LONG = 50_000, 1.06
# Where a comparison's standard error is more than this, a step must gain the excess as well.
_HARMLESS_DOUBT = 0.02
# Rows drift if whole fifths of them are this much harder to predict than short runs are. Soft trees, which
# are judged on short runs, must then gain much more.
_DRIFT, _GAIN_UNDER_DRIFT = 1.15, 1 / 1.1
# Fine slopes and small leaves do not last under drift, so coarser ones may err much more on short runs.
_LASTING_ALPHAS, _ALPHA_UNDER_DRIFT, _LEAVES_UNDER_DRIFT = (1000.0, 80.0, 12.0), 1.18, 1.05
_ORDERED, _NEIGHBOURS = 0.3, 2000
# A soft tree with this many times the hard trees' error has nothing to teach them.
_HOPELESS = 2.5
_A_MATCH = 0.95
# A row is judged by one soft tree but answered by all, so on few rows the pilots overstate their error.
_TIE_IF_SMALL = 1.04
_ROWS_A_SOFT_COLUMN, _MOST_SOFT_COLUMNS = 250, 40


class Options(NamedTuple):
    """The values to choose among, each in ascending order of simplicity."""

    alpha: Sequence[float]
    min_leaf: Sequence[int]
    n_columns: Sequence[int]
    oblique: Sequence[bool]
    softness: Sequence[float]


def leaf_sizes(n_rows: int, draws: int, leaf_model: Any) -> list[int]:
    """The sizes worth trying. Larger leaves would mix quiet and noisy regions, and blunt the intervals."""
    smallest, largest = draws // _MOST_LEAVES, max(n_rows // 50, 8)
    if n_rows >= _SMALL_TABLE:
        smallest = max(smallest, _LEAF_SIZES[1])
    if not isinstance(leaf_model, str):
        # Any other regressor is slow to fit, and starts from nothing where a ridge leaf has its parent.
        smallest = max(smallest, min(n_rows // 16, 250), 10)
    return sorted({max(size, smallest) for size in _LEAF_SIZES if size <= largest})


def column_counts(width: int) -> list[int]:
    fewer = [count for count in _COLUMN_COUNTS if 4 * count <= 3 * width]
    return [width, *fewer] if width >= _FEWEST_COLUMNS_TO_SCREEN else [width]


def soft_column_count(n_rows: int, n_columns: int) -> int:
    """A soft tree shrinks the slopes of idle columns by itself, given enough rows for each."""
    return min(max(n_rows // _ROWS_A_SOFT_COLUMN, n_columns), _MOST_SOFT_COLUMNS)


def tune(training: Training, options: Options, folds: Folds | None) -> tuple[Choice, Pilots]:
    """The best choice, and the pilots of the folds that the forest's trees are to follow."""
    n_rows = len(training.data.targets)
    pilots = Pilots(training, runs_as_folds(n_rows))
    own = pilots if folds is None else Pilots(training, folds)
    choice = Choice(
        _nearest(options.alpha, _FIRST_ALPHA),
        options.min_leaf[0],
        options.n_columns[0]
        if n_rows < _FEWEST_ROWS
        else min(
            count for count in options.n_columns if count >= min(_FIRST_COLUMN_COUNT, options.n_columns[0])
        ),
    )
    plainest: dict[str, Any] = {"oblique": options.oblique[0], "softness": options.softness[0]}
    if n_rows < _FEWEST_ROWS:
        return choice._replace(n_soft_columns=choice.n_columns, **plainest), own
    choice, drifts = _tune_hard_trees(pilots, choice, options)
    choice = choice._replace(n_soft_columns=soft_column_count(n_rows, choice.n_columns))
    plain = choice._replace(**plainest)
    if not own or n_rows < _FEWEST_ROWS_FOR_SOFT_TREES:
        return plain, own
    best = _tune_soft_trees(own, plain, options, drifts and folds is None)
    if best.softness == 1 and n_rows >= _SMALL_TABLE:
        best = _tune_corrections(own, best, options)
    return best, own


def _nearest(values: Sequence[Any], wanted: float) -> Any:
    return min(values, key=lambda value: abs(value - wanted))


def _tune_hard_trees(pilots: Pilots, choice: Choice, options: Options) -> tuple[Choice, bool]:
    """Also says whether the rows drift."""
    drifts = max(map(len, (options.alpha, options.oblique, options.softness))) > 1 and _drifts(pilots, choice)
    gain = _GAIN_IF_HUGE if pilots.training.data.readings.size > _HUGE_TABLE else _CLEAR_GAIN
    choice = _descend(pilots, choice, "n_columns", options.n_columns, gain=gain)
    firmer = [choice._replace(alpha=alpha) for alpha in _LASTING_ALPHAS if drifts and alpha in options.alpha]
    lasting = next((each for each in firmer if pilots.change(choice, each).ratio < _ALPHA_UNDER_DRIFT), None)
    if lasting:
        choice = _descend(pilots, lasting, "min_leaf", options.min_leaf, _LEAVES_UNDER_DRIFT)
    else:
        if (
            len(options.alpha) > 1
            and pilots.error(choice) > _MOSTLY_NOISE * pilots.training.data.targets.var()
        ):
            choice = choice._replace(alpha=_ALPHA_FOR_NOISE)
        choice = _tune_leaves(pilots, choice, options)
    # A small difference between two columns may be a signal, so dropping one must be a clear gain.
    return _descend(
        pilots, choice, "repeats", [True, False][: 1 + bool(pilots.training.pairs)], _CLEAR_GAIN
    ), drifts


def _drifts(pilots: Pilots, choice: Choice) -> bool:
    """Only rows in some order can: those of which a column, or the target, resembles its neighbour's."""
    training = pilots.training
    readings, targets, _ = training.data
    rows = thinned(len(targets) - 1, _NEIGHBOURS)
    ranks = rankdata([np.c_[readings[at], targets[at]] for at in (rows, rows + 1)], axis=1)
    these, following = ranks - (len(rows) + 1) / 2
    if not ((these * following).sum(axis=0) > _ORDERED * (these**2).sum(axis=0)).any():
        return False
    long = Pilots(training, runs_as_folds(len(targets), long=True), lender=pilots)
    return long.error(choice) > _DRIFT * pilots.error(choice)


def _tune_leaves(pilots: Pilots, choice: Choice, options: Options) -> Choice:
    return _descend(pilots, _descend(pilots, choice, "min_leaf", options.min_leaf), "alpha", options.alpha)


def _tune_soft_trees(pilots: Pilots, plain: Choice, options: Options, drifts: bool) -> Choice:
    if len(options.oblique) == len(options.softness) == 1:
        return plain
    is_large = len(pilots.training.data.targets) >= _SMALL_TABLE
    if is_large and not plain.needs_soft_trees and pilots.soft_handicap(plain, n_folds=1) > _HOPELESS:
        return plain
    # A soft tree that beats the hard ones is trusted wholly. Its own error is known far more exactly than
    # what a few hard trees would add to it.
    is_a_match = pilots.soft_handicap(plain) < _A_MATCH
    best = plain._replace(
        oblique=options.oblique[-1], softness=_nearest(options.softness, 1 if is_a_match else 0.5)
    )
    if drifts and pilots.change(plain, best).ratio > _GAIN_UNDER_DRIFT:
        return plain
    if not is_a_match:
        if pilots.change(plain, best).ratio > (_CLEAR_GAIN if is_large else _TIE_IF_SMALL):
            return plain
        if not is_large:  # where pilots could not tell the finer choices apart
            return best
        best = _descend(pilots, best, "softness", options.softness)
    simpler = best._replace(oblique=options.oblique[0])
    return simpler if pilots.change(best, simpler).ratio < _TOLERANCE else best


def _tune_corrections(pilots: Pilots, choice: Choice, options: Options) -> Choice:
    """Hard trees that only correct good soft ones are as plain as the intervals allow, if that is cheap."""
    n_rows = len(pilots.training.data.targets)
    sizes = [
        size for size in options.min_leaf if size <= n_rows // _LEAVES_TO_FOLLOW_NOISE
    ] or options.min_leaf[:1]
    plainest = choice._replace(min_leaf=sizes[-1], alpha=options.alpha[-1], oblique=options.oblique[0])
    tolerance = _TOLERANCE_IF_LONG if n_rows >= _LONG_TABLE else 1 / _CLEAR_GAIN
    for each in plainest, choice._replace(min_leaf=sizes[-1]):
        if pilots.change(choice, each).ratio < tolerance:
            return each
    return _tune_leaves(pilots, choice, options)


def _descend(
    pilots: Pilots,
    choice: Choice,
    name: str,
    values: Sequence[Any],
    tolerance: float = _TOLERANCE,
    gain: float = 1 / _TOLERANCE,
) -> Choice:
    """Step toward later values while they stay near the least error, or else back while that is a `gain`."""
    choices = [choice._replace(**{name: value}) for value in values]

    def cost(old: int, new: int) -> float:
        change = pilots.change(choices[old], choices[new])
        doubted = change.ratio + max(change.standard_error - _HARMLESS_DOUBT, 0)
        # Noisy rows can hide what a simpler forest loses on the quiet ones.
        return max(doubted, change.absolute_ratio) if new > old else doubted

    at = best = start = choices.index(choice)
    while at + 1 < len(choices) and (step := cost(best, at + 1)) <= tolerance:
        at += 1
        best = at if step < 1 else best
    while 0 < at <= start and cost(at, at - 1) < gain:
        at -= 1
    return choices[at]
