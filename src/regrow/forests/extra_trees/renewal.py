"""Keeping a long-lived forest from growing without end.

Where classes overlap, every batch splits a few more leaves. Once the buffer has stopped growing, the forest
may grow by half, and from then on its largest trees give way to ones grown on the buffer.
"""

from typing import NamedTuple

import numpy as np

from regrow.forests.extra_trees.replay import ReplayBuffer
from regrow.forests.extra_trees.state import CountingTrees, SplitSettings, TreeKeys
from regrow.forests.extra_trees.training import empty_trees, join_counting_trees, train
from regrow.forests.extra_trees.training_rows import training_rows
from regrow.forests.nodes import NODE

_BUFFER_GROWTH, _FOREST_GROWTH = 1.1, 1.5
_RENEWED_DOWN_TO = 1.4  # lower than the limit, so that most updates have nothing to renew


class SizeLimit(NamedTuple):
    """How large the forest was when its buffer last grew."""

    classes: int = 0
    buffered: int = 0
    nodes: int = 0

    def after(self, forest: CountingTrees, replay: ReplayBuffer, cap: int) -> "SizeLimit":
        now = SizeLimit(len(replay.class_rows), len(replay.labels), len(forest.nodes))
        settled = now.classes == self.classes and now.buffered <= _BUFFER_GROWTH * self.buffered
        return self if settled and np.bincount(replay.labels).max() >= cap else now

    def covering(self, forest: CountingTrees, young: np.ndarray) -> "SizeLimit":
        """At least a forest of young trees, or harder rows would have every tree renewed each time."""
        sizes = np.diff(forest.tree_starts)
        return self._replace(nodes=max(int(self.nodes), int(sizes[young].mean() * len(sizes))))

    def overgrown(self, forest: CountingTrees, renewable: np.ndarray) -> np.ndarray:
        """The largest `renewable` trees, as many as hold the nodes that the forest has too many."""
        sizes = np.diff(forest.tree_starts)
        largest = np.argsort(-sizes, kind="stable")
        largest = largest[renewable[largest]]
        is_over = len(forest.nodes) > _FOREST_GROWTH * self.nodes
        excess = len(forest.nodes) - _RENEWED_DOWN_TO * self.nodes if is_over else 0
        return largest[np.cumsum(sizes[largest]) - sizes[largest] < excess]


def renewed(
    forest: CountingTrees,
    trees: np.ndarray,
    replay: ReplayBuffer,
    class_weights: np.ndarray,
    keys: TreeKeys,
    settings: SplitSettings,
) -> CountingTrees:
    """The forest with these trees grown afresh on the buffer."""
    nothing = ReplayBuffer.empty(replay.readings.shape[1], len(class_weights))
    weights = replay.rows_stood_for().astype(np.float32)
    rows = nothing.extended(replay.readings, replay.labels, weights, replay.left_out)
    young = train(
        empty_trees(len(trees)), keys.of(trees), training_rows(nothing, rows, class_weights), settings, 1
    )
    pieces = [_one_tree(forest, tree) for tree in range(len(keys.seeds))]
    for place, tree in enumerate(trees):
        pieces[tree] = _one_tree(young, place)
    return join_counting_trees(pieces)


def _one_tree(forest: CountingTrees, tree: int) -> CountingTrees:
    start, end = forest.tree_starts[tree : tree + 2]
    first_leaf, last_leaf = (start + tree) // 2, (end + tree + 1) // 2
    nodes = forest.nodes[start:end].view(np.int32).copy().view(NODE)  # numpy copies records slowly
    nodes["leaf"] -= (nodes["leaf"] >= 0) * np.int32(first_leaf)
    starts = forest.leaf_starts[first_leaf : last_leaf + 1]
    entries = slice(starts[0], starts[-1])
    return CountingTrees(
        nodes, np.array([0, end - start]), starts - starts[0], forest.classes[entries], forest.counts[entries]
    )
