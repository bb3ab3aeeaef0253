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
    """Each node's ballot (-1 at a split) and the ballots' votes. Pure leaves of a class share one ballot."""
    leaves = leaf_numbers(trees)
    n_classes = votes.classes.max() + 1
    counts = np.diff(votes.starts)
    mixed = counts > 1
    ballots = np.where(mixed, n_classes + np.cumsum(mixed) - 1, votes.classes[votes.starts[:-1]])
    in_mixed = np.repeat(mixed, counts)
    shared = Votes(
        np.r_[np.arange(n_classes + 1), n_classes + np.cumsum(counts[mixed])],
        np.r_[np.arange(n_classes), votes.classes[in_mixed]],
        np.r_[np.ones(n_classes, np.float32), votes.weights[in_mixed]],
    )
    return np.where(leaves < 0, -1, ballots[leaves]), shared
