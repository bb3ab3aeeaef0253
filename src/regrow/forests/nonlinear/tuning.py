"""Choosing the penalty, the leaf size and the leaf models' columns on pilot forests' out-of-bag error."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from regrow.forests.nonlinear.ensemble import Recipe, grow, leaf_inputs
from regrow.forests.nonlinear.ridge import Data
from regrow.forests.nonlinear.scaling import evenly_spaced
from regrow.forests.parallel import map_trees, tree_seeds

ALPHAS = (0.001, 0.01, 0.1, 0.5, 2.0, 8.0, 40.0, 300.0, 1e5)
LEAF_SIZES = (2, 4, 8, 16, 32, 64, 128)

_PILOT_ROWS = 16_000
_FOLDS, _TREES_A_FOLD = 4, 3
_BLOCKS = 256
_FEWEST_ROWS = 20
# A larger leaf or fewer columns make a smaller file, which is worth this much squared error.
_TOLERANCE = 1.01


class Choices(NamedTuple):
    """The values to choose among, each in ascending order of simplicity."""

    alphas: Sequence[float]
    leaf_sizes: Sequence[int]
    columns: Sequence[np.ndarray]


def tune(recipe: Recipe, choices: Choices, n_trees: int, seed: int, n_jobs: int | None) -> Recipe:
    """The recipe with the choices that a forest of `n_trees` does best with, found by walking downhill."""

    def choosing(base: Recipe, alpha: int, size: int, columns: int) -> Recipe:
        chosen = choices.columns[columns], choices.alphas[alpha], choices.leaf_sizes[size]
        return base._replace(
            rules=base.rules._replace(columns=chosen[0], alpha=chosen[1], min_leaf=chosen[2])
        )

    @cache
    def error(alpha: int, size: int, columns: int) -> float:
        return _pilot_error(choosing(pilot, alpha, size, columns), n_trees, seeds, n_jobs)

    alpha, size, columns = len(choices.alphas) // 2, len(choices.leaf_sizes) // 2, 0
    if len(recipe.data.targets) < _FEWEST_ROWS:
        return choosing(recipe, alpha, 0, columns)
    readings, targets, variances = recipe.data
    data = Data(evenly_spaced(readings, _PILOT_ROWS), evenly_spaced(targets, _PILOT_ROWS), variances)
    pilot = recipe._replace(data=data, regressor=None)
    seeds = tree_seeds(seed % 2**32, _FOLDS * _TREES_A_FOLD)
    alpha = _descend(lambda at: error(at, size, columns), alpha, len(choices.alphas), 1.0)
    size = _descend(lambda at: error(alpha, at, columns), size, len(choices.leaf_sizes), _TOLERANCE)
    columns = _descend(lambda at: error(alpha, size, at), columns, len(choices.columns), _TOLERANCE)
    return choosing(recipe, alpha, size, columns)


def _descend(error: Callable[[int], float], start: int, count: int, tolerance: float) -> int:
    at = start
    while at > 0 and error(at - 1) * tolerance < error(at):
        at -= 1
    if at == start:
        while at + 1 < count and error(at + 1) <= error(at) * tolerance:
            at += 1
    return at


def _pilot_error(recipe: Recipe, n_trees: int, seeds: np.ndarray, n_jobs: int | None) -> float:
    """The squared error to expect of `n_trees`, from a few: the part due to their being few is taken off."""
    folds = np.arange(len(recipe.data.targets)) * _BLOCKS // len(recipe.data.targets) % _FOLDS
    errors = np.concatenate(map_trees(_fold_errors, _FOLDS, n_jobs, recipe, folds, seeds), axis=1)
    scatter = errors.var(axis=0, ddof=1).mean()
    bias = max((errors.mean(axis=0) ** 2).mean() - scatter / _TREES_A_FOLD, 0)
    return bias + scatter / n_trees


def _fold_errors(
    numbers: np.ndarray, recipe: Recipe, folds: np.ndarray, seeds: np.ndarray
) -> list[np.ndarray]:
    """For each fold, the errors on its rows of the trees that leave it out, as trees by rows."""
    recipe, errors = recipe.for_kernels(), []
    for fold in numbers:
        seen, readings = np.flatnonzero(folds != fold), recipe.data.readings[folds == fold]
        inputs = leaf_inputs(readings, recipe.scaling, recipe.rules.columns)
        answers = [grow(recipe, seen, seed)[0].sums(readings, inputs)[:, 0] for seed in seeds[fold::_FOLDS]]
        errors.append(np.array(answers) - recipe.data.targets[folds == fold])
    return errors
