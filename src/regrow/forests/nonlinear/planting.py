"""Growing all of a forest's trees, once its settings are chosen."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from regrow.forests.nodes import Trees
from regrow.forests.nonlinear.answers import Leaves, Lines
from regrow.forests.nonlinear.bagging import Bags
from regrow.forests.nonlinear.ensemble import Ensemble, grow
from regrow.forests.nonlinear.inputs import Inputs
from regrow.forests.nonlinear.pilots import Training
from regrow.forests.nonlinear.scaling import evenly_spaced, to_half_precision
from regrow.forests.nonlinear.soft import SoftTrees, depth_for, hardened, sensitivities, soft_tree
from regrow.forests.nonlinear.views import View
from regrow.forests.parallel import map_trees
from regrow.forests.traversal import find_leaves

_NOISE_ROWS = 20_000
_PRIOR_ROWS = 10  # a leaf's noise is taken as if this many more rows had the whole tree's


class Planted(NamedTuple):
    """One tree or many."""

    ensemble: Ensemble
    soft: SoftTrees
    gains: np.ndarray  # the share of the target's variance that each reading removed


def plant_hard_trees(training: Training, views: list[View], leaf_inputs: Inputs, bags: Bags) -> Planted:
    """Tree `t` is grown through view `t % len(views)`."""
    # Trees of one view go together, so that a worker prepares each table once.
    order = np.argsort(np.arange(len(bags.seeds)) % len(views), kind="stable")
    grown = map_trees(_grow_hard, len(order), training.n_jobs, order, training, views, leaf_inputs, bags)
    softs = [view.soft for view in views] if views[0].soft.n_splits else [SoftTrees.none()]
    return _joined([grown[place] for place in order.argsort()], softs, training.inputs)


def plant_soft_trees(training: Training, columns: list[np.ndarray], bags: Bags) -> Planted:
    """Tree `t` reads `columns[t % len(columns)]`."""
    grown = map_trees(_grow_soft, len(bags.seeds), training.n_jobs, training, columns, bags)
    return _joined(grown, [tree.soft for tree in grown], training.inputs)


def _joined(trees: Sequence[Planted], softs: Sequence[SoftTrees], inputs: Inputs) -> Planted:
    ensemble = Ensemble.joining([tree.ensemble for tree in trees])
    return Planted(
        ensemble, SoftTrees.joining(softs, inputs), np.mean([tree.gains for tree in trees], axis=0)
    )


def _grow_hard(
    places: np.ndarray,
    order: np.ndarray,
    training: Training,
    views: list[View],
    leaf_inputs: Inputs,
    bags: Bags,
) -> list[Planted]:
    data, inputs, grown = training.data, training.inputs, []
    for number, trees in groupby(order[places], key=lambda tree: tree % len(views)):
        view, numbering = views[number], views[number].numbering(inputs, leaf_inputs)
        plan, reliance = (
            view.plan(data, inputs, training.rules),
            sensitivities(view.soft, data.readings, inputs),
        )
        head_start = data.targets.var() - plan.data.targets.var() if view.soft.share else 0
        for tree in trees:
            ensemble, gains = grow(plan, bags.drawn(tree, bags.allowed(tree)), bags.seeds[tree])
            own, oblique = numbering.credit(gains)
            gains = own + (oblique + head_start) * reliance
            grown.append(Planted(numbering.widened(ensemble), view.soft, gains))
    return grown


def _grow_soft(
    numbers: np.ndarray, training: Training, columns: list[np.ndarray], bags: Bags
) -> list[Planted]:
    data, rules, grown = training.data, training.rules, []
    most_leaves = min(rules.max_leaves, max(bags.n_rows // rules.min_leaf, 2))
    depth = depth_for(bags.n_rows, rules.max_depth, most_leaves)
    for tree in numbers:
        rows, inputs = (
            bags.drawn(tree, bags.allowed(tree)),
            training.inputs.only(columns[tree % len(columns)]),
        )
        soft = soft_tree(data, rows, inputs, depth, bags.seeds[tree])
        skeleton = _skeleton(soft, training, inputs, evenly_spaced(rows, _NOISE_ROWS))
        grown.append(Planted(skeleton, soft, sensitivities(soft, data.readings, training.inputs)))
    return grown


def _skeleton(soft: SoftTrees, training: Training, inputs: Inputs, rows: np.ndarray) -> Ensemble:
    """The soft tree's likeliest paths, as a hard tree that adds nothing to its answer but holds the noise."""
    readings, targets, _ = training.data.at(rows)
    nodes, values, n_leaves = (
        hardened(soft.n_splits, readings.shape[1]),
        inputs.read(readings),
        soft.n_splits + 1,
    )
    trees, squares = Trees(nodes, np.array([0, len(nodes)])), (targets - soft.starts(0, values)) ** 2
    reached = find_leaves(trees, np.hstack([readings, soft.directions(0, values)]))[:, 0]
    totals = np.bincount(reached, squares, n_leaves) + _PRIOR_ROWS * squares.mean()
    noise = np.sqrt(totals / (np.bincount(reached, minlength=n_leaves) + _PRIOR_ROWS))
    nothing = np.zeros(n_leaves, np.float32)
    return Ensemble(
        trees,
        Leaves(nothing, nothing, to_half_precision(noise)),
        Lines(np.zeros((n_leaves, 0), np.float32), nothing),
    )
