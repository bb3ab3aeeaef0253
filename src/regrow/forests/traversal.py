"""The one walk from root to leaf."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from regrow.forests.compiled import inlined, kernel
from regrow.forests.nodes import Trees, Votes

LANES = 64  # one bit of a word for each
# Rows go through every tree in blocks of about this many readings, which stay in the processor's cache.
_BLOCK_READINGS = 2**20


@inlined
def _step(tree: np.ndarray, here: np.uint32, X: np.ndarray, row: np.uint64) -> np.uint32:
    node = tree[here]
    return np.uint32(node.child + (X[row, np.uint32(node.feature)] > node.threshold))


@inlined
def walk(tree: np.ndarray, X: np.ndarray, first: int, count: int, at: np.ndarray) -> None:
    """Leave in `at[:count]` the node where each row from `first` ends.

    Rows take turns, so that the processor overlaps their waits for memory. All of them step until a
    quarter have arrived; after that, only those with a bit set in `walking`.
    """
    for lane in range(count):
        at[lane] = 0
    moving = count
    while 4 * moving > 3 * count:
        moving = 0
        for lane in range(count):
            moving += tree[np.uint32(at[lane])].leaf < 0
            at[lane] = _step(tree, np.uint32(at[lane]), X, np.uint64(first + lane))
    walking = ~np.uint64(0) >> np.uint64(LANES - count) if moving else np.uint64(0)
    while walking:
        waiting, walking = walking, np.uint64(0)
        while waiting:
            turn = trailing_zeros(waiting)
            waiting &= waiting - np.uint64(1)
            row = np.uint64(first) + turn
            at[turn] = here = _step(tree, _step(tree, np.uint32(at[turn]), X, row), X, row)
            walking |= np.uint64(tree[here].leaf < 0) << turn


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


@inlined
def _add_vote(votes: Votes, leaf: np.uint32, totals: np.ndarray, row: np.uint64) -> None:
    vote, end = np.uint64(votes.starts[leaf]), np.uint64(votes.starts[leaf + np.uint32(1)])
    while vote < end:
        totals[row, np.uint32(votes.classes[vote])] += votes.weights[vote]
        vote += np.uint64(1)


@kernel
def count_votes(trees: Trees, votes: Votes, X: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's votes over all trees, as rows by classes."""
    totals = np.zeros((len(X), n_classes), np.float32)
    at = np.empty(LANES, np.uint32)
    block = LANES * (_BLOCK_READINGS // (LANES * (X.shape[1] + n_classes)) + 1)
    for start in range(0, len(X), block):
        for t in range(len(trees.starts) - 1):
            tree = trees.nodes[trees.starts[t] : trees.starts[t + 1]]
            for first in range(start, min(start + block, len(X)), LANES):
                count = min(LANES, len(X) - first)
                walk(tree, X, first, count, at)
                for lane in range(count):
                    _add_vote(votes, np.uint32(tree[at[lane]].leaf), totals, np.uint64(first + lane))
    return totals


@kernel
def add_votes_on(tree: np.ndarray, votes: Votes, X: np.ndarray, rows: np.ndarray, totals: np.ndarray) -> None:
    """Add one tree's votes on `X[rows]` to `totals[rows]`."""
    lanes, at = np.empty((LANES, X.shape[1]), np.float32), np.empty(LANES, np.uint32)
    for first in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - first)
        for lane in range(count):
            row = rows[first + lane]
            for column in range(X.shape[1]):
                lanes[lane, column] = X[row, column]
        walk(tree, lanes, 0, count, at)
        for lane in range(count):
            _add_vote(votes, np.uint32(tree[at[lane]].leaf), totals, np.uint64(rows[first + lane]))
