"""Ranking a table's columns, so that trees can leave out those that only bring noise and cost time."""

from typing import NamedTuple

import numpy as np

from regrow.forests.nonlinear.ensemble import grow
from regrow.forests.nonlinear.inputs import Inputs
from regrow.forests.nonlinear.ridge import Data
from regrow.forests.nonlinear.scaling import evenly_spaced
from regrow.forests.nonlinear.soft import SoftTrees
from regrow.forests.nonlinear.views import Rules, View

_TREES, _ROWS, _MOST_LEAVES, _LEAF_ROWS, _ALPHA = 3, 3000, 24, 8, 12.0
_CHECKED_CELLS = 2_000_000
_STANDARD_ERRORS, _MOST_OVERLOOKED = 5, 8
_TINY = 1e-12


class Ranking(NamedTuple):
    order: np.ndarray  # the columns, best first
    overlooked: np.ndarray  # those with a clear effect that the sample missed, such as a rare category's

    def best(self, count: int) -> np.ndarray:
        return np.union1d(self.order[:count], self.overlooked)


def rank_columns(data: Data, rows: np.ndarray, inputs: Inputs, columns: np.ndarray, seed: int) -> Ranking:
    """By the error that each removes in a few small trees, which see only `rows`."""
    random, view = np.random.default_rng(seed), View(columns, columns, SoftTrees.none())
    rules = Rules(_MOST_LEAVES, _MOST_LEAVES, 2, None, True, None, _LEAF_ROWS, _ALPHA)
    plan = view.plan(data.at(evenly_spaced(rows, max(_CHECKED_CELLS // len(columns), _ROWS))), inputs, rules)
    (readings, targets, roots), numbering = plan.data, view.numbering(inputs, inputs)
    gains, residuals, values = np.zeros(len(inputs.columns)), targets.copy(), plan.inputs(readings)
    for _ in range(_TREES):
        tree, its_gains = grow(plan, random.permutation(len(targets))[:_ROWS], int(random.integers(2**63)))
        gains += numbering.credit(its_gains)[0]
        residuals -= tree.sums(readings, values)[:, 0] / _TREES
    values, residuals = values[:, : len(columns)], residuals * roots
    values = (values - np.average(values, axis=0, weights=roots**2)) * roots[:, None]
    # Each is a slope of the residuals over its standard error, squared.
    effects = (residuals @ values) ** 2 / (
        np.einsum("ij,ij->j", values, values) * np.mean(residuals**2) + _TINY
    )
    clearest = np.argsort(-effects)[: min(np.sum(effects > _STANDARD_ERRORS**2), _MOST_OVERLOOKED)]
    return Ranking(columns[np.argsort(-gains[columns], kind="stable")], columns[clearest])
