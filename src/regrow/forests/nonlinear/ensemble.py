"""Growing hard trees from a training set, and asking them for answers. Targets here are standardised."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from regrow.forests.nodes import Trees, join_trees
from regrow.forests.nonlinear.answers import Leaves, Lines, line_sums
from regrow.forests.nonlinear.growth import Grown, grow_tree
from regrow.forests.nonlinear.models import LeafModels, fit_regressors, group_by_leaf, join
from regrow.forests.nonlinear.ridge import Data, SplitSettings
from regrow.forests.nonlinear.scaling import Scaling, to_half_precision
from regrow.forests.traversal import find_leaves

# How far a leaf may answer beyond its own targets, as a share of the range of those around it.
_MARGIN = 0.5


class GrowthPlan(NamedTuple):
    """All that a tree is grown from, but for its rows and seed."""

    data: Data
    scaling: Scaling  # of the columns that leaf models may use
    settings: SplitSettings
    regressor: Any = None  # fitted in each leaf, in place of the kernel's own line

    def inputs(self, readings: np.ndarray) -> np.ndarray:
        return self.scaling.standardise(readings.take(self.settings.columns, axis=1))


class Ensemble(NamedTuple):
    """One hard tree or many."""

    trees: Trees
    leaves: Leaves
    models: LeafModels

    @classmethod
    def joining(cls, parts: Sequence["Ensemble"]) -> Self:
        trees, leaves, models = zip(*parts, strict=True)
        return cls(join_trees([tree.nodes for tree in trees]), join(leaves), join(models))

    def only(self, trees: np.ndarray) -> Self:
        return self._replace(trees=self.trees.only(trees))

    def sums(self, readings: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """For each row, the trees' answers, squared answers and noise, each added up."""
        if isinstance(self.models, Lines):
            return line_sums(self.trees, self.leaves, self.models, readings, inputs)
        sums = np.zeros((len(readings), 3))
        for reached in find_leaves(self.trees, readings).T:
            answers = np.empty(len(readings))
            for rows in group_by_leaf(reached):
                answers[rows] = self.models.predict(reached[rows[0]], inputs[rows])
            answers = np.clip(answers, self.leaves.low[reached], self.leaves.high[reached])
            sums += np.column_stack([answers, answers**2, self.leaves.noise[reached]])
        return sums


def grow(plan: GrowthPlan, rows: np.ndarray, seed: int) -> tuple[Ensemble, np.ndarray]:
    """One tree, and the share of the target's variance that each column removed in it."""
    data = plan.data.at(rows)
    grown = grow_tree(data, plan.settings, seed)
    trees = Trees(grown.nodes, np.array([0, len(grown.nodes)]))
    models: LeafModels
    if plan.regressor is None:
        models = _lines(grown, plan)
    else:
        inputs, reached = plan.inputs(data.readings), find_leaves(trees, data.readings)[:, 0]
        models = fit_regressors(plan.regressor, inputs, data.targets, reached, int(seed), data.roots**2)
    return Ensemble(trees, _leaves(grown), models), grown.gains / len(rows)


def _leaves(grown: Grown) -> Leaves:
    lowest, highest = grown.leaves["lowest"], grown.leaves["highest"]
    margin = _MARGIN * grown.leaves["span"]
    low, high = (lowest - margin).astype(np.float32), (highest + margin).astype(np.float32)
    return Leaves(low, high, to_half_precision(grown.leaves["noise"]))


def _lines(grown: Grown, plan: GrowthPlan) -> Lines:
    """The leaves' models on standardised inputs.

    Slopes are most of a saved forest, so they are rounded to fit float16. Each line turns about its leaf's
    mean row as it is rounded, which keeps the error far below the model's own.
    """
    columns, scaling = plan.settings.columns, plan.scaling
    exact, centres = grown.models.take(columns, axis=1), grown.centres.take(columns, axis=1)
    levels = grown.models[:, -1] + np.einsum("ij,ij->i", exact, centres)
    slopes = to_half_precision(exact * scaling.scales)
    intercepts = levels - np.einsum("ij,ij->i", slopes, (centres - scaling.centres) / scaling.scales)
    return Lines(slopes, intercepts.astype(np.float32))
