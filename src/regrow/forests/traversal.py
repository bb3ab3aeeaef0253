"""The one walk from root to leaf."""

import numpy as np

from regrow.forests.compiled import inlined, kernel
from regrow.forests.nodes import Trees, Votes

LANES = 16


@inlined
def walk(tree: np.ndarray, X: np.ndarray, first: int, count: int, at: np.ndarray) -> None:
    """Leave in `at[:count]` the node where each row from `first` ends. Walking in step hides cache misses."""
    for lane in range(count):
        at[lane] = 0
    moving = True
    while moving:
        moving = False
        for lane in range(count):
            node = tree[at[lane]]
            moving |= node.leaf < 0
            at[lane] = node.child + (X[first + lane, node.feature] > node.threshold)


@kernel
def find_leaves(trees: Trees, X: np.ndarray) -> np.ndarray:
    """The leaf number that each row reaches in each tree, as rows by trees."""
    leaves = np.empty((len(X), len(trees.starts) - 1), np.int32)
    at = np.empty(LANES, np.uint32)
    for t in range(leaves.shape[1]):
        tree = trees.nodes[trees.starts[t] : trees.starts[t + 1]]
        for first in range(0, len(X), LANES):
            count = min(LANES, len(X) - first)
            walk(tree, X, first, count, at)
            for lane in range(count):
                leaves[first + lane, t] = tree[at[lane]].leaf
    return leaves


@kernel
def count_votes(trees: Trees, votes: Votes, X: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's votes over all trees, as rows by classes."""
    totals = np.zeros((len(X), n_classes), np.float32)
    at = np.empty(LANES, np.uint32)
    for t in range(len(trees.starts) - 1):
        tree = trees.nodes[trees.starts[t] : trees.starts[t + 1]]
        for first in range(0, len(X), LANES):
            count = min(LANES, len(X) - first)
            walk(tree, X, first, count, at)
            for lane in range(count):
                leaf = tree[at[lane]].leaf
                for vote in range(votes.starts[leaf], votes.starts[leaf + 1]):
                    totals[first + lane, votes.classes[vote]] += votes.weights[vote]
    return totals
