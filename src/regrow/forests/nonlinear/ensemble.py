"""Growing trees from a training set, and asking them for answers. Targets here are standardised."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from regrow.forests.nodes import Trees, join_trees
from regrow.forests.nonlinear.answers import Leaves, Lines, hard_sums, soft_sums
from regrow.forests.nonlinear.bagging import Bags
from regrow.forests.nonlinear.growth import Grown, grow_tree
from regrow.forests.nonlinear.models import LeafModels, fit_regressors, group_by_leaf, join
from regrow.forests.nonlinear.ridge import Data, SplitSettings
from regrow.forests.nonlinear.scaling import Scaling
from regrow.forests.parallel import writable
from regrow.forests.traversal import find_leaves

# How far a leaf may answer beyond its own targets, as a share of the range of those around it.
_MARGIN = 0.5
_LARGEST_HALF = float(np.finfo(np.float16).max)


class GrowthPlan(NamedTuple):
    """All that a tree is grown from, but for its rows and seed."""

    data: Data
    scaling: Scaling
    settings: SplitSettings
    regressor: Any = None  # fitted in each leaf, in place of the kernel's own line

    def for_kernels(self) -> Self:
        data, settings = (
            Data._make(map(writable, self.data)),
            SplitSettings._make(map(writable, self.settings)),
        )
        return self._replace(data=data, settings=settings)


class Ensemble(NamedTuple):
    """One tree or many."""

    trees: Trees
    leaves: Leaves
    models: LeafModels

    @classmethod
    def joining(cls, parts: Sequence["Ensemble"]) -> Self:
        trees, leaves, models = zip(*parts, strict=True)
        return cls(join_trees([tree.nodes for tree in trees]), join(leaves), join(models))

    def sums(self, readings: np.ndarray, inputs: np.ndarray, widths: np.ndarray | None = None) -> np.ndarray:
        """For each row, the trees' answers, squared answers and noise, each added up."""
        if isinstance(self.models, Lines):
            arrays = self.trees, self.leaves, self.models, readings, inputs
            return hard_sums(*arrays) if widths is None else soft_sums(*arrays, widths)
        sums = np.zeros((len(readings), 3))
        for reached in find_leaves(self.trees, readings).T:
            answers = np.empty(len(readings))
            for rows in group_by_leaf(reached):
                answers[rows] = self.models.predict(reached[rows[0]], inputs[rows])
            answers = np.clip(answers, self.leaves.low[reached], self.leaves.high[reached])
            sums += np.column_stack([answers, answers**2, self.leaves.noise[reached]])
        return sums


def leaf_inputs(readings: np.ndarray, scaling: Scaling, columns: np.ndarray) -> np.ndarray:
    """What the leaf models read."""
    return scaling.select(columns).standardise(readings.take(columns, axis=1))


def grow(plan: GrowthPlan, rows: np.ndarray, seed: int) -> tuple[Ensemble, np.ndarray]:
    """One tree, and the squared error that each column removed in it."""
    grown = grow_tree(plan.data, plan.settings, rows, seed)
    trees = Trees(grown.nodes, np.array([0, len(grown.nodes)]))
    if plan.regressor is None:
        return Ensemble(trees, _leaves(grown), _lines(grown, plan)), grown.gains
    readings = plan.data.readings[rows]
    inputs = leaf_inputs(readings, plan.scaling, plan.settings.columns)
    reached = find_leaves(trees, readings)[:, 0]
    models = fit_regressors(plan.regressor, inputs, plan.data.targets[rows], reached, int(seed))
    return Ensemble(trees, _leaves(grown), models), grown.gains


def grow_share(numbers: np.ndarray, plan: GrowthPlan, bags: Bags) -> list[tuple[Ensemble, np.ndarray]]:
    plan = plan.for_kernels()
    return [grow(plan, np.flatnonzero(~bags.left_out(tree)), bags.seeds[tree]) for tree in numbers]


def _leaves(grown: Grown) -> Leaves:
    lowest, highest = grown.leaves["lowest"], grown.leaves["highest"]
    margin = _MARGIN * grown.leaves["span"]
    low, high = (lowest - margin).astype(np.float32), (highest + margin).astype(np.float32)
    return Leaves(low, high, _to_half_precision(grown.leaves["noise"]))


def _lines(grown: Grown, plan: GrowthPlan) -> Lines:
    """The leaves' models on standardised inputs.

    Slopes are most of a saved forest, so they are rounded to fit float16. Each line turns about its leaf's
    mean row as it is rounded, which keeps the error far below the model's own.
    """
    columns, scaling = plan.settings.columns, plan.scaling.select(plan.settings.columns)
    exact, centres = grown.models.take(columns, axis=1), grown.centres.take(columns, axis=1)
    levels = grown.models[:, -1] + np.einsum("ij,ij->i", exact, centres)
    slopes = _to_half_precision(exact * scaling.scales)
    intercepts = levels - np.einsum("ij,ij->i", slopes, (centres - scaling.centres) / scaling.scales)
    return Lines(slopes, intercepts.astype(np.float32))


def _to_half_precision(values: np.ndarray) -> np.ndarray:
    return values.clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16).astype(np.float32)


def narrowed(array: np.ndarray) -> np.ndarray:
    """The array as float16 if that loses nothing, for storage."""
    lossless = array.dtype == np.float32 and np.array_equal(_to_half_precision(array), array)
    return array.astype(np.float16) if lossless else array
