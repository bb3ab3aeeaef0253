"""The rows as one fold's trees see them: through columns and a soft tree chosen without that fold."""

from typing import Any, NamedTuple

import numpy as np

from regrow.forests.counts import how_many
from regrow.forests.nonlinear.answers import Lines
from regrow.forests.nonlinear.ensemble import Ensemble, GrowthPlan
from regrow.forests.nonlinear.inputs import Inputs
from regrow.forests.nonlinear.ridge import Data, SplitSettings
from regrow.forests.nonlinear.scaling import Scaling, in_blocks
from regrow.forests.nonlinear.soft import SoftTrees
from regrow.forests.parallel import writable


class Rules(NamedTuple):
    """The parameters that bear on a hard tree's growth."""

    max_depth: int
    max_leaves: int
    min_split: int
    max_features: float | str | None
    on_residuals: bool
    regressor: Any  # None for the kernel's own lines
    min_leaf: int = 1
    alpha: float = 0.0


class View(NamedTuple):
    """The kernel gets a narrow table: these columns, their logarithms, and the soft tree's directions."""

    columns: np.ndarray
    leaf_columns: np.ndarray  # some or all of `columns`
    soft: SoftTrees  # just one

    def plan(self, data: Data, inputs: Inputs, rules: Rules) -> GrowthPlan:
        own, for_soft, soft = inputs.only(self.columns), inputs.only(self.soft.columns), self.soft
        skewed = own.only(own.sources[len(own.columns) :])

        def narrow(readings: np.ndarray) -> np.ndarray:
            soft_inputs, logarithms = for_soft.read(readings), skewed.read(readings)[:, len(skewed.columns) :]
            parts = readings.take(self.columns, axis=1), logarithms, soft.directions(0, soft_inputs)
            return np.hstack([*parts, soft.starts(0, soft_inputs)[:, None]], dtype=np.float32)

        table = in_blocks(narrow, data.readings)
        splitting = np.r_[: len(own.columns), len(own.sources) : table.shape[1] - 1]
        scaling = Scaling(*np.hstack([own.scaling, Scaling.neutral(len(skewed.columns))]))
        # Directions overlap one another and the columns, so a split need not try them all.
        width = max(len(own.columns), len(splitting) // 2 + 1)
        tried = how_many(rules.max_features, len(own.columns)) * width // len(own.columns)
        settings = SplitSettings(
            *(rules.max_depth, rules.max_leaves, rules.min_split, rules.min_leaf, tried, rules.on_residuals),
            *(rules.alpha, splitting, own.places_of(self.leaf_columns)),
        )
        narrowed = Data(writable(table[:, :-1]), data.targets - table[:, -1], writable(data.roots))
        return GrowthPlan(narrowed, scaling.select(settings.columns), settings, rules.regressor)

    def numbering(self, inputs: Inputs, leaf_inputs: Inputs) -> "Numbering":
        sources, width = inputs.only(self.columns).sources, len(inputs.columns)
        features = np.r_[sources, width : width + self.soft.n_directions]
        return Numbering(features, width, leaf_inputs.places_of(self.leaf_columns), len(leaf_inputs.sources))


class Numbering(NamedTuple):
    """From a view's narrow table to the whole forest's, in which the directions follow the readings."""

    features: np.ndarray
    n_readings: int
    slopes: np.ndarray  # the place of each of the view's among the forest's
    n_slopes: int

    def widened(self, tree: Ensemble) -> Ensemble:
        nodes = tree.trees.nodes
        nodes["feature"] = np.where(nodes["leaf"] < 0, self.features[nodes["feature"]], 0)
        if len(self.slopes) == self.n_slopes:
            return tree
        assert isinstance(tree.models, Lines)
        slopes = np.zeros((len(tree.models.slopes), self.n_slopes), np.float32)
        slopes[:, self.slopes] = tree.models.slopes
        return tree._replace(models=tree.models._replace(slopes=slopes))

    def credit(self, gains: np.ndarray) -> tuple[np.ndarray, float]:
        """The gains of each reading, and those of all the directions."""
        totals = np.bincount(self.features, gains, self.n_readings)
        return totals[: self.n_readings], totals[self.n_readings :].sum()
