"""What the encodings need to know about a forest's nodes and leaves."""

from typing import NamedTuple

import numpy as np

from regrow.errors import InputError
from regrow.forests.nodes import Trees, Votes

# Leaf numbers travel through the graph as float32.
_MOST_LEAVES = 2**24


class Voters(NamedTuple):
    """A classifier's trees. `leaf_rows` estimates how often each leaf is reached, and affects only speed."""

    trees: Trees
    votes: Votes
    leaf_rows: np.ndarray
    n_features: int
    n_classes: int


class Splits(NamedTuple):
    """The forest's splits in stored order. `node`, `left` and `right` are places in `Trees.nodes`."""

    node: np.ndarray
    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray


def tree_of_nodes(trees: Trees) -> np.ndarray:
    return np.repeat(np.arange(len(trees.starts) - 1), np.diff(trees.starts))


def some_trees(trees: Trees, first: int, end: int) -> Trees:
    starts = trees.starts[first : end + 1]
    return Trees(trees.nodes[starts[0] : starts[-1]], starts - starts[0])


def list_splits(trees: Trees) -> Splits:
    node = np.flatnonzero(trees.nodes["leaf"] < 0)
    splits = trees.nodes[node]
    left = splits["child"] + trees.starts[tree_of_nodes(trees)[node]]
    return Splits(node, left, left + 1, splits["feature"], splits["threshold"])


def list_levels(trees: Trees) -> list[tuple[np.ndarray, np.ndarray]]:
    """The splits at each depth, from the roots down, with their left children."""
    is_split = trees.nodes["leaf"] < 0
    left = trees.nodes["child"] + trees.starts[tree_of_nodes(trees)]
    levels = []
    nodes = trees.starts[:-1]
    while len(parents := nodes[is_split[nodes]]):
        levels.append((parents, left[parents]))
        nodes = np.r_[left[parents], left[parents] + 1]
    return levels


def subtree_sizes(trees: Trees, weights: np.ndarray | None = None) -> np.ndarray:
    """How many leaves lie under each node, or the sum of those leaves' weights."""
    sizes = np.ones(len(trees.nodes), np.int64) if weights is None else weights[trees.nodes["leaf"]]
    for parents, left in reversed(list_levels(trees)):
        sizes[parents] = sizes[left] + sizes[left + 1]
    return sizes


def leaf_numbers(trees: Trees) -> np.ndarray:
    """Each node's leaf number, or -1 at a split."""
    leaves = trees.nodes["leaf"]
    if leaves.max() >= _MOST_LEAVES:
        raise InputError(f"A forest of over {_MOST_LEAVES:,} leaves is too large for ONNX: use fewer trees.")
    return leaves


def share_votes(trees: Trees, votes: Votes) -> tuple[np.ndarray, Votes]:
    """Each node's ballot (-1 at a split) and the ballots' votes. Leaves that vote alike share one ballot.

    The first ballots are those of pure leaves, one for each class.
    """
    leaves, (starts, classes, weights) = leaf_numbers(trees), votes.cast()
    sizes = np.diff(starts)
    ballots, pure = classes[starts[:-1]], np.arange(classes.max() + 1)
    parts = [(np.ones_like(pure), pure, np.ones(len(pure), np.float32))]
    for size in np.flatnonzero(np.bincount(sizes)[2:]) + 2:
        mixed = np.flatnonzero(sizes == size)
        entries = starts[mixed, None] + np.arange(size)
        spelt = np.c_[classes[entries], weights[entries].view(np.int32)]
        _, first, kind = np.unique(spelt.view(f"V{spelt[0].nbytes}"), return_index=True, return_inverse=True)
        ballots[mixed] = sum(len(each[0]) for each in parts) + kind.ravel()
        parts.append(
            (np.full(len(first), size), classes[entries[first]].ravel(), weights[entries[first]].ravel())
        )
    sizes, classes, weights = map(np.concatenate, zip(*parts, strict=True))
    return np.where(leaves < 0, -1, ballots[leaves]), Votes(np.append(0, sizes.cumsum()), classes, weights)
