"""Choosing the penalty, the leaf size and the leaf models' columns on pilot forests' out-of-bag error."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from regrow.forests.nonlinear.collinear import Pair, without_repeats
from regrow.forests.nonlinear.ensemble import GrowthPlan, grow, leaf_inputs
from regrow.forests.nonlinear.ridge import Data
from regrow.forests.nonlinear.scaling import Scaling, evenly_spaced
from regrow.forests.parallel import map_trees, tree_seeds

ALPHAS = (0.01, 0.2, 2.0, 12.0, 80.0, 1000.0, 1e6)
_LEAF_SIZES = (3, 8, 20, 50, 125)
_FIRST_ALPHA, _FIRST_LEAF_SIZE = 2, 1

# Leaves grow with the data, so that a forest of a million rows still fits a device.
_ROWS_TO_LEAF_SIZE = 4000

_PILOT_ROWS = 16_000
_FOLDS, _TREES_A_FOLD = 4, 4
_BLOCKS = 256
_FEWEST_ROWS = 20
# Pilots see targets held to this many standard deviations, so that one wild row does not decide for all.
_WILD = 10
# A simpler forest is smaller and steadier, which is worth this much squared error.
_TOLERANCE = 1.01
# Rows drift if whole quarters of them are this much harder to predict than short runs are. Fine slopes
# do not last then, so a firmer penalty is worth more.
_DRIFT, _TOLERANCE_UNDER_DRIFT = 1.25, 1.1


class Choices(NamedTuple):
    """The values to choose among, each in ascending order of simplicity."""

    alphas: Sequence[float]
    leaf_sizes: Sequence[int]
    columns: Sequence[np.ndarray]


def leaf_sizes(n_rows: int, leaf_model: Any) -> list[int]:
    """The sizes worth trying. Larger leaves would mix quiet and noisy regions, and blunt the intervals."""
    smallest, largest = n_rows // _ROWS_TO_LEAF_SIZE, max(n_rows // 50, 8)
    if not isinstance(leaf_model, str):
        # Any other regressor is slow to fit, and starts from nothing where a ridge leaf has its parent.
        smallest = max(smallest, min(n_rows // 16, 250), 10)
    return sorted({max(size, smallest) for size in _LEAF_SIZES if size <= largest})


def column_sets(scaling: Scaling, pairs: list[Pair]) -> list[np.ndarray]:
    """The columns that vary, then those less the repeats. A leaf model needs one, even if none varies."""
    varying = np.flatnonzero(scaling.high > scaling.low)
    if not len(varying):
        return [np.arange(1)]
    return [varying, without_repeats(varying, pairs)] if pairs else [varying]


def tune(plan: GrowthPlan, choices: Choices, n_trees: int, seed: int, n_jobs: int | None) -> GrowthPlan:
    """The plan with the choices that a forest of `n_trees` does best with, found by walking downhill."""

    def choosing(base: GrowthPlan, alpha: int, size: int, columns: int) -> GrowthPlan:
        chosen = choices.columns[columns], choices.alphas[alpha], choices.leaf_sizes[size]
        return base._replace(
            settings=base.settings._replace(columns=chosen[0], alpha=chosen[1], min_leaf=chosen[2])
        )

    @cache
    def error(alpha: int, size: int, columns: int, blocks: int = _BLOCKS) -> float:
        return _pilot_error(choosing(pilot, alpha, size, columns), blocks, n_trees, seeds, n_jobs)

    alpha, size, columns = min(_FIRST_ALPHA, len(choices.alphas) - 1), 0, 0
    if len(plan.data.targets) < _FEWEST_ROWS:
        return choosing(plan, alpha, size, columns)
    readings, targets = (evenly_spaced(part, _PILOT_ROWS) for part in plan.data)
    pilot = plan._replace(data=Data(readings, targets.clip(-_WILD, _WILD)), regressor=None)
    seeds = tree_seeds(seed % 2**32, _FOLDS * _TREES_A_FOLD)
    size = min(_FIRST_LEAF_SIZE, len(choices.leaf_sizes) - 1)
    drifts = len(choices.alphas) > 1 and error(alpha, size, 0, _FOLDS) > _DRIFT * error(alpha, size, 0)
    if drifts:
        # Before the leaves grow: large ones rely on their slopes, and would rule out a firm penalty.
        alpha = _descend(
            lambda at: error(at, size, columns), alpha, len(choices.alphas), _TOLERANCE_UNDER_DRIFT
        )
    size = _descend(lambda at: error(alpha, at, columns), size, len(choices.leaf_sizes))
    if not drifts:
        alpha = _descend(lambda at: error(at, size, columns), alpha, len(choices.alphas))
    # A small difference between two columns may be a signal, so dropping one must be a clear gain.
    columns = _descend(lambda at: error(alpha, size, at), columns, len(choices.columns), 1 / _TOLERANCE)
    return choosing(plan, alpha, size, columns)


def _descend(error: Callable[[int], float], start: int, count: int, tolerance: float = _TOLERANCE) -> int:
    """Step toward simpler choices while they stay near the least error, or else the other way."""
    at = start
    while at + 1 < count and error(at + 1) <= tolerance * min(map(error, range(start, at + 1))):
        at += 1
    while 0 < at <= start and tolerance * error(at - 1) < error(at):
        at -= 1
    return at


def _pilot_error(plan: GrowthPlan, blocks: int, n_trees: int, seeds: np.ndarray, n_jobs: int | None) -> float:
    """The squared error to expect of `n_trees`, from a few: the part due to their being few is taken off."""
    folds = np.arange(len(plan.data.targets)) * blocks // len(plan.data.targets) % _FOLDS
    errors = np.concatenate(map_trees(_fold_errors, _FOLDS, n_jobs, plan, folds, seeds), axis=1)
    scatter = errors.var(axis=0, ddof=1).mean()
    bias = max((errors.mean(axis=0) ** 2).mean() - scatter / _TREES_A_FOLD, 0)
    return bias + scatter / n_trees


def _fold_errors(
    numbers: np.ndarray, plan: GrowthPlan, folds: np.ndarray, seeds: np.ndarray
) -> list[np.ndarray]:
    """For each fold, the errors on its rows of the trees that leave it out, as trees by rows."""
    plan, errors = plan.for_kernels(), []
    for fold in numbers:
        seen, readings = np.flatnonzero(folds != fold), plan.data.readings[folds == fold]
        inputs = leaf_inputs(readings, plan.scaling, plan.settings.columns)
        answers = [grow(plan, seen, seed)[0].sums(readings, inputs)[:, 0] for seed in seeds[fold::_FOLDS]]
        errors.append(np.array(answers) - plan.data.targets[folds == fold])
    return errors
