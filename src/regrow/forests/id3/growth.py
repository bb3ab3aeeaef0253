"""Kernels that grow one tree."""

from typing import Any, NamedTuple

import numpy as np

from regrow.forests.compiled import bare_kernel, random_below, subroutine
from regrow.forests.id3.levels import Table
from regrow.forests.id3.splits import (
    EACH_LEVEL,
    NO_SPLIT,
    ONE_LEVEL,
    UP_TO_LEVEL,
    Split,
    SplitSettings,
    Tally,
    best_split,
    clear_counts,
    count_levels,
    describe,
    draw_next,
    pack,
    row_of,
)
from regrow.forests.nodes import NODE

# A node is pure once one class has this share of its weight.
_PURE = 1 - 1e-6
_NODES, _LEAVES, _WAITING = range(3)


class TreeBuilder(NamedTuple):
    """Room to grow one tree after another. The rows of a node are a stretch of `entries`."""

    entries: np.ndarray
    spare: np.ndarray
    columns: np.ndarray
    nodes: np.ndarray
    leaves: np.ndarray  # for each, the start and end of the rows that it votes by
    waiting: np.ndarray  # a stack of node, start, end, depth
    searches: np.ndarray  # the stack of a many-way split
    used: np.ndarray  # how many nodes, leaves and waiting nodes there are


def new_builder(table: Table) -> TreeBuilder:
    n_columns, n_rows = table.levels.shape
    # Many-way splits have under two full branches a row in all, and an empty one beside each, and one more.
    most_leaves = n_rows * (4 if table.many_way.any() else 1)
    return TreeBuilder(
        entries=np.empty(n_rows, np.uint64),
        spare=np.empty(n_rows, np.uint64),
        columns=np.empty(n_columns, np.int64),
        nodes=np.empty(2 * most_leaves, NODE),
        leaves=np.empty((most_leaves, 2), np.int64),
        waiting=np.empty((n_rows, 4), np.int64),
        searches=np.empty((32, 5), np.int64),
        used=np.empty(3, np.int64),
    )


@bare_kernel
def bootstrap(rng: np.ndarray, draws: int, times: np.ndarray) -> None:
    """Count in `times` how often each row is drawn."""
    for _ in range(draws):
        times[np.uint64(random_below(rng, len(times)))] += 1


@bare_kernel
def grow(
    tree: TreeBuilder,
    tally: Tally,
    table: Table,
    settings: SplitSettings,
    times: np.ndarray,
    rng: np.ndarray,
    gains: np.ndarray,
) -> tuple[int, int]:
    """Grow a tree on the rows drawn, and add up each column's gain. Gives the numbers of nodes and leaves."""
    _start_tree(tree, table, settings, times, rng)
    columns = tree.columns[: settings.columns_per_tree]
    while tree.used[_WAITING]:
        tree.used[_WAITING] -= 1
        at, start, end, depth = tree.waiting[tree.used[_WAITING]]
        entries = tree.entries[start:end]
        node = describe(entries, settings, tally)
        too_small = node.size < settings.min_samples_split
        if too_small or depth == settings.max_depth or node.heaviest >= _PURE * node.weight:
            _end_in_leaf(tree, at, start, end)
            continue
        split = best_split(entries, node, columns, table, settings, tally, rng)
        gains[split.column] += split.gain
        if split.kind == NO_SPLIT:
            _end_in_leaf(tree, at, start, end)
        elif split.kind == EACH_LEVEL:
            n_present = count_levels(entries, table, split.column, tally)
            clear_counts(n_present, node, tally)
            _branch_out(tree, table, split.column, tally.present[:n_present], at, start, end, depth + 1)
        else:
            child, middle = _fork(tree, table, split, at, start, end)
            _put_off(tree, child + 1, middle, end, depth + 1)
            _put_off(tree, child, start, middle, depth + 1)
    return tree.used[_NODES], tree.used[_LEAVES]


@subroutine
def _start_tree(
    tree: TreeBuilder, table: Table, settings: SplitSettings, times: np.ndarray, rng: np.ndarray
) -> None:
    """Start afresh, with this tree's rows and columns."""
    size = 0
    for row in range(len(times)):
        tree.entries[size] = pack(row, table.labels[row], times[row])
        size += times[row] > 0
    for column in range(len(tree.columns)):
        tree.columns[column] = column
    for place in range(settings.columns_per_tree):
        draw_next(tree.columns, place, rng)
    tree.used[_NODES], tree.used[_LEAVES], tree.used[_WAITING] = 1, 0, 0
    _put_off(tree, 0, 0, size, 0)


@subroutine
def _store(row: np.ndarray, values: tuple[int, ...]) -> None:
    for place, value in enumerate(values):
        row[place] = value


@subroutine
def _put_off(tree: TreeBuilder, at: int, start: int, end: int, depth: int) -> None:
    _store(tree.waiting[tree.used[_WAITING]], (at, start, end, depth))
    tree.used[_WAITING] += 1


@subroutine
def _end_in_leaf(tree: TreeBuilder, at: int, start: int, end: int) -> None:
    node, leaf = tree.nodes[at], tree.used[_LEAVES]
    node.feature, node.threshold, node.child, node.leaf = 0, np.inf, at, leaf
    _store(tree.leaves[leaf], (start, end))
    tree.used[_LEAVES] += 1


@subroutine
def _compare(tree: TreeBuilder, at: int, feature: int, threshold: float) -> int:
    """Make a node a comparison, and give its left child."""
    node, child = tree.nodes[at], tree.used[_NODES]
    node.feature, node.threshold, node.child, node.leaf = feature, threshold, child, -1
    tree.used[_NODES] += 2
    return child


@subroutine
def _fork(tree: TreeBuilder, table: Table, split: Split, at: int, start: int, end: int) -> tuple[int, Any]:
    """Send right the rows above the level, or those at it. Gives the left child and where its rows end."""
    column, level, alone = split.column, split.level, split.kind == ONE_LEVEL
    place = table.starts[column] + level
    feature, threshold = (
        (table.indicators[place], 0.5) if alone else (table.readings[column], table.edges[place])
    )
    child = _compare(tree, at, feature, threshold)
    lowest, highest = (level, level) if alone else (level + 1, 2**16)
    # The rows stay in order, so that a large column is read from front to back.
    left, right = np.uint64(start), np.uint64(0)
    for entry in tree.entries[start:end]:
        found = table.levels[column, row_of(entry)]
        goes_right = np.uint64((found >= lowest) & (found <= highest))
        tree.entries[left] = tree.spare[right] = entry
        left += np.uint64(1) - goes_right
        right += goes_right
    for moved in range(right):
        tree.entries[left + moved] = tree.spare[moved]
    return child, np.int64(left)


@subroutine
def _branch_out(
    tree: TreeBuilder,
    table: Table,
    column: int,
    present: np.ndarray,
    at: int,
    start: int,
    end: int,
    depth: int,
) -> None:
    """A many-way split, as a binary search among the levels present. The absent get the node's own vote."""
    top = table.starts[column + 1] - table.starts[column] - 1
    _store(tree.searches[0], (at, start, end, 0, len(present) - 1))
    searches = 1
    while searches:
        searches -= 1
        at, first, last, low, high = tree.searches[searches]
        middle = (low + high) >> 1
        level = np.int64(present[middle])
        if low < high:
            child, cut = _fork(tree, table, Split(UP_TO_LEVEL, column, level, 0.0, 0.0), at, first, last)
            _store(tree.searches[searches], (child + 1, cut, last, middle + 1, high))
            _store(tree.searches[searches + 1], (child, first, cut, low, middle))
            searches += 2
            continue
        if level > (present[low - 1] + 1 if low else 0):
            child = _compare(tree, at, column, level - 0.5)
            _end_in_leaf(tree, child, start, end)
            at = child + 1
        if level < top and low == len(present) - 1:
            at = _compare(tree, at, column, level + 0.5)
            _end_in_leaf(tree, at + 1, start, end)
        _put_off(tree, at, first, last, depth)
