"""The flat node format that all three forests, saving and export share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A row moves to `child + (x[feature] > threshold)`: siblings are adjacent, and `child` counts from the
# tree's root. A leaf is its own child, with an infinite threshold, so that a walk needs no branch.
# `leaf` numbers the forest's leaves, for whatever they hold, and is -1 at a split.
NODE = np.dtype([("feature", "<i4"), ("threshold", "<f4"), ("child", "<i4"), ("leaf", "<i4")])


class Trees(NamedTuple):
    """Tree `t` is `nodes[starts[t]:starts[t + 1]]`, root first."""

    nodes: np.ndarray
    starts: np.ndarray

    def first(self, n_trees: int) -> "Trees":
        return Trees(self.nodes[: self.starts[n_trees]].copy(), self.starts[: n_trees + 1].copy())

    def only(self, trees: np.ndarray | list[int]) -> "Trees":
        """These trees, in ascending order, for walking. Nothing is copied, so the others lie between them."""
        return Trees(self.nodes, np.append(self.starts[:-1][trees], self.starts[-1]))

    @property
    def n_leaves(self) -> int:
        return (len(self.nodes) + len(self.starts) - 1) // 2


class Votes(NamedTuple):
    """Leaf `i` gives `weights[j]` to class `classes[j]`, for `j` in `starts[i]:starts[i + 1]`.

    A leaf's weights add up to exactly one, on the grid of `vote_steps`.
    """

    starts: np.ndarray  # int32
    classes: np.ndarray  # int32
    weights: np.ndarray  # float32

    def first(self, n_leaves: int) -> "Votes":
        end = self.starts[n_leaves]
        return Votes(self.starts[: n_leaves + 1].copy(), self.classes[:end].copy(), self.weights[:end].copy())

    def cast(self) -> "Votes":
        """Without the entries that have no weight."""
        if (kept := self.weights > 0).all():
            return self
        starts = np.append(0, kept.cumsum())[self.starts].astype(np.int32)
        return Votes(starts, self.classes[kept], self.weights[kept])


def vote_steps(n_trees: int) -> int:
    """The parts that one vote divides into, such that float32 adds all votes exactly, in any order."""
    return min(2**16, 2**24 >> (n_trees - 1).bit_length())


def join_trees(trees: Sequence[np.ndarray]) -> Trees:
    """Put trees end to end. Each numbers its own leaves from zero; the forest numbers them throughout."""
    starts = np.cumsum([0, *map(len, trees)])
    nodes = np.concatenate([tree.view(np.int32) for tree in trees]).view(NODE)
    leaves_before = 0
    for start, end in zip(starts[:-1], starts[1:], strict=True):  # noqa: RUF007
        leaf = nodes["leaf"][start:end]
        leaves = leaf.max() + 1
        leaf += (leaf >= 0) * np.int32(leaves_before)
        leaves_before += leaves
    return Trees(nodes, starts)
