"""The one walk from root to leaf."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from regrow.forests.compiled import bare_kernel, inlined, int64, kernel
from regrow.forests.nodes import Trees, Votes

LANES = 64  # one bit of a word for each
# Rows go through every tree in blocks of about this many readings, which stay in the processor's cache.
_BLOCK_READINGS = 2**20
# Asking all the lanes at once costs as much as a few single steps, so it pays at a split that this many pass.
_BUSY_LANES, _MOST_BUSY = 5, 128
_TILES_A_SURVEY = 16  # how often the busy splits are found afresh, as rows in order drift


@inlined
def _step(tree: np.ndarray, here: np.uint32, X: np.ndarray, row: np.uint64) -> np.uint32:
    node = tree[here]
    return np.uint32(node.child + (X[row, np.uint32(node.feature)] > node.threshold))


@inlined
def _finish(tree: np.ndarray, X: np.ndarray, first: int, walking: np.uint64, at: np.ndarray) -> None:
    """Take each lane with a bit in `walking` on to its leaf. They take turns, so that their waits overlap."""
    while walking:
        waiting, walking = walking, np.uint64(0)
        while waiting:
            turn = trailing_zeros(waiting)
            waiting &= waiting - np.uint64(1)
            row = np.uint64(first) + turn
            at[turn] = here = _step(tree, _step(tree, np.uint32(at[turn]), X, row), X, row)
            walking |= np.uint64(tree[here].leaf < 0) << turn


@inlined
def walk(tree: np.ndarray, X: np.ndarray, first: int, count: int, at: np.ndarray) -> None:
    """Leave in `at[:count]` the node where each row from `first` ends. All step until a quarter arrive."""
    for lane in range(count):
        at[lane] = 0
    moving = count
    while 4 * moving > 3 * count:
        moving = 0
        for lane in range(count):
            moving += tree[np.uint32(at[lane])].leaf < 0
            at[lane] = _step(tree, np.uint32(at[lane]), X, np.uint64(first + lane))
    if moving:
        _finish(tree, X, first, ~np.uint64(0) >> np.uint64(LANES - count), at)


@inlined
def _sweep(tree: np.ndarray, here: np.uint32, tile: np.ndarray, at: np.ndarray) -> None:
    """Move on every lane that stands at this split. A tile is features by lanes, so this is vectorised."""
    node = tree[here]
    feature, threshold, child = np.uint32(node.feature), node.threshold, np.uint32(node.child)
    for lane in range(LANES):
        at[lane] = (
            np.uint32(child + np.uint32(tile[feature, lane] > threshold)) if at[lane] == here else at[lane]
        )


@inlined
def _survey(tree: np.ndarray, tile: np.ndarray, at: np.ndarray, busy: np.ndarray) -> int:
    """Sweep the splits that many lanes pass, list them in `busy` from the root down, and count them."""
    busy[0], done, found = 0, 0, 1
    while done < found:
        _sweep(tree, busy[done], tile, at)
        left = np.uint32(tree[busy[done]].child)
        for side in range(2 if tree[busy[done]].leaf < 0 else 0):
            child, lanes = np.uint32(left + side), np.int32(0)
            for lane in range(LANES):
                lanes = np.int32(lanes + np.int32(at[lane] == child))
            busy[found] = child
            found += (lanes >= _BUSY_LANES) & (tree[child].leaf < 0) & (found < _MOST_BUSY)
        done += 1
    return found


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


@inlined
def _add_votes(tree: np.ndarray, votes: Votes, at: np.ndarray, count: int, totals: np.ndarray) -> None:
    if len(votes.classes) < len(votes.starts):  # every leaf is pure
        for lane in range(count):
            totals[lane, np.uint32(votes.classes[np.uint32(tree[at[lane]].leaf)])] += np.float32(1)
    else:
        for lane in range(count):
            _add_vote(votes, np.uint32(tree[at[lane]].leaf), totals, np.uint64(lane))


def count_votes(trees: Trees, votes: Votes, X: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's votes over all trees, as rows by classes."""
    totals = np.zeros((len(X), n_classes), np.float32)
    block = _BLOCK_READINGS // (LANES * (X.shape[1] + n_classes)) + 1
    tiles = np.zeros((min(block, -(-len(X) // LANES)), X.shape[1], LANES), np.float32)
    for start in range(0, len(X), block * LANES):
        rows = slice(start, start + block * LANES)
        _vote_on_block(
            trees, votes, X[rows], tiles, np.empty(LANES + _MOST_BUSY + 1, np.uint32), totals[rows]
        )
    return totals


@bare_kernel
def _vote_on_block(
    trees: Trees, votes: Votes, X: np.ndarray, tiles: np.ndarray, room: np.ndarray, totals: np.ndarray
) -> None:
    at, busy = room[:LANES], room[LANES:]
    for row in range(len(X)):
        for feature in range(X.shape[1]):
            tiles[row // LANES, feature, row % LANES] = X[row, feature]
    for t in range(len(trees.starts) - 1):
        tree, n_busy = trees.nodes[trees.starts[t] : trees.starts[t + 1]], 0
        for number, first in enumerate(range(0, len(X), LANES)):
            tile, count, walking = tiles[number], min(LANES, len(X) - first), np.uint64(0)
            for lane in range(LANES):
                at[lane] = 0
            if number % _TILES_A_SURVEY == 0 and count == LANES:
                n_busy = _survey(tree, tile, at, busy)
            else:
                for split in range(n_busy):
                    _sweep(tree, busy[split], tile, at)
            for lane in range(count):
                walking |= np.uint64(tree[at[lane]].leaf < 0) << np.uint64(lane)
            _finish(tree, tile.T, int64(0), walking, at)
            _add_votes(tree, votes, at, count, totals[first:])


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
