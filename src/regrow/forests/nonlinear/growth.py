"""The kernels that grow one tree, with a linear model in every node."""

from typing import NamedTuple

import numpy as np

from regrow.forests.compiled import bare_kernel
from regrow.forests.nodes import NODE
from regrow.forests.nonlinear.algebra import subtract_multiple, vectorised
from regrow.forests.nonlinear.ridge import (
    Data,
    Sample,
    SplitSettings,
    System,
    correct_slopes,
    gather,
    mean_square,
    subtract_model,
)
from regrow.forests.nonlinear.splits import Search, best_split, share_of_error_below

# A larger node is fitted and split on a sample: its descendants correct what that misses.
_SAMPLE_ROWS, _SAMPLE_EVERY = 512, 16
_PADDING = 16
# A node with fewer rows says too little about the targets' range there, and keeps its parent's.
_ROWS_FOR_A_SPAN = 32
# The smaller child is grown first, so no more nodes than this can wait.
_MOST_WAITING = 40

# `column` is the one that the parent split on. Once the node is grown, the tree may have `most` leaves.
_WAITING = np.dtype(
    [*((name, "i8") for name in ("node", "start", "end", "depth", "column", "most")), ("span", "f8")]
)
_LEAF = np.dtype([("lowest", "f8"), ("highest", "f8"), ("span", "f8"), ("noise", "f8")])


class Grown(NamedTuple):
    """One tree, in the units of the readings."""

    nodes: np.ndarray
    leaves: np.ndarray  # _LEAF
    models: np.ndarray  # each leaf's slopes, then its intercept
    centres: np.ndarray  # each leaf's mean row
    gains: np.ndarray  # the squared error that each column removed


class Stack(NamedTuple):
    """The nodes that wait to be grown."""

    entries: np.ndarray  # _WAITING
    models: np.ndarray  # their parents'
    rows: np.ndarray  # each has a stretch of these
    spare: np.ndarray


def grow_tree(data: Data, settings: SplitSettings, seed: int) -> Grown:
    """Grow a tree. Space is set aside for the worst case: untouched memory costs nothing."""
    n_rows, width = data.readings.shape
    leaves, longest = n_rows // settings.min_leaf + 1, n_rows + _PADDING
    empty = np.empty
    tree = Grown(
        empty(2 * leaves, NODE),
        empty(leaves, _LEAF),
        empty((leaves, width + 1)),
        empty((leaves, width)),
        np.zeros(width),
    )
    stack = Stack(
        np.zeros(_MOST_WAITING, _WAITING),
        np.zeros((_MOST_WAITING, width + 1)),
        np.arange(n_rows, dtype=np.uint32),
        empty(n_rows, np.uint32),
    )
    space = Sample(0, empty((width, longest)), *empty((2, longest)), *empty((2, width)))
    system = System(empty(width + 1, np.int64), empty((width, width)), *empty((3, width + 1)))
    search = Search(settings.split_columns.copy(), empty(longest), np.array([seed], np.uint64))
    leaves = _grow(tree, stack, data, settings, space, system, search, empty(width + 1))
    nodes = tree.nodes[: 2 * leaves - 1].copy()
    return Grown(nodes, tree.leaves[:leaves], tree.models[:leaves], tree.centres[:leaves], tree.gains)


@bare_kernel
def _grow(
    tree: Grown,
    stack: Stack,
    data: Data,
    settings: SplitSettings,
    space: Sample,
    system: System,
    search: Search,
    model: np.ndarray,
) -> int:
    """Fill the tree depth first, and return its number of leaves."""
    stack.entries[0].end, stack.entries[0].most = len(stack.rows), settings.max_leaves
    top, n_nodes, n_leaves, sampling = 0, 1, 0, True
    while top >= 0:
        entry = stack.entries[top]
        rows = stack.rows[entry.start : entry.end]
        lowest, highest = _target_range(data.targets, rows)
        if len(rows) >= _ROWS_FOR_A_SPAN or entry.depth == 0:
            entry.span = highest - lowest
        may_split = (
            len(rows) >= max(2 * settings.min_leaf, settings.min_split)
            and entry.depth < settings.max_depth
            and entry.most > n_leaves + 1
            and highest > lowest
        )
        sample = _sized_for(space, len(rows), may_split and sampling)
        _copy(stack.models[top], model)
        shift = gather(sample, data, rows, search.state) - subtract_model(sample, model)
        if mean_square(sample) > entry.span**2:
            # Worse than no model: a wild reading or target, here or in the parent, has thrown it off.
            model[:] = 0
            model[-1], shift = gather(sample, data, rows, search.state), 0.0
        inherited_error = mean_square(sample) + shift * shift
        model[-1] += shift
        terms = correct_slopes(model, system, sample, settings)
        # Each fitted term hides a row's worth of noise, which the inherited error stands in for.
        noise = np.sqrt(mean_square(sample) + inherited_error * min((terms + 1) / sample.size, 1))
        if sampling:
            _credit(tree.gains, entry, shift, system, terms, sample.size)
        column, threshold, below = -1, np.float32(0), 0
        if may_split:
            if not settings.on_residuals:
                _restore_targets(sample, model)
            fewest = settings.min_leaf * sample.size / len(rows)
            column, threshold = best_split(sample, system, terms, search, settings, fewest)
        if column >= 0:
            below = _partition(rows, stack.spare, data.readings[:, column], threshold)
        if min(below, len(rows) - below) >= settings.min_leaf:
            _write_node(tree.nodes[entry.node], column, threshold, n_nodes, -1)
            _push_children(stack, top, n_nodes, below, column, model)
            share = (below / len(rows) + share_of_error_below(sample, column, threshold)) / 2
            _share_leaves(stack.entries[top + 1], n_leaves, n_nodes, share)
            top, n_nodes, sampling = top + 1, n_nodes + 2, True
        elif sample.size < len(rows):
            sampling = False  # The sample may have missed a rare value: try again with every row.
        else:
            _write_node(tree.nodes[entry.node], 0, np.float32(np.inf), entry.node, n_leaves)
            leaf = tree.leaves[n_leaves]
            leaf.lowest, leaf.highest, leaf.span, leaf.noise = lowest, highest, entry.span, noise
            _copy(model, tree.models[n_leaves])
            _copy(sample.means, tree.centres[n_leaves])
            top, n_leaves, sampling = top - 1, n_leaves + 1, True
    return n_leaves


@vectorised
def _target_range(targets: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    lowest, highest = np.inf, -np.inf
    for row in rows:
        lowest, highest = min(lowest, targets[row]), max(highest, targets[row])
    return lowest, highest


@vectorised
def _sized_for(space: Sample, n_rows: int, sampling: bool) -> Sample:
    """The start of the working space, packed closely for a node of this many rows."""
    size = min(n_rows, _SAMPLE_ROWS + n_rows // _SAMPLE_EVERY) if sampling else n_rows
    width, padded = len(space.means), -(-size // _PADDING) * _PADDING
    values = space.values.reshape(space.values.size)[: width * padded].reshape(width, padded)
    return Sample(size, values, space.residuals[:padded], space.roots[:padded], space.means, space.squares)


@vectorised
def _credit(gains: np.ndarray, entry: np.record, shift: float, system: System, terms: int, size: int) -> None:
    """A node's new level is the work of its parent's split; each new slope, of its own column."""
    n_rows = entry.end - entry.start
    if entry.depth > 0:
        gains[entry.column] += shift * shift * n_rows
    for i in range(terms):
        gains[system.terms[i]] += system.vector[i] * system.pulls[system.terms[i]] * n_rows / size


@vectorised
def _restore_targets(sample: Sample, model: np.ndarray) -> None:
    for column in range(len(sample.values)):
        subtract_multiple(sample.residuals, -model[column], sample.values[column])


@vectorised
def _partition(rows: np.ndarray, spare: np.ndarray, values: np.ndarray, threshold: np.float32) -> int:
    """Put the rows at or below the threshold first, and count them. Order is kept, for the cache's sake."""
    below = above = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[below] = spare[above] = row
        goes_up = values[row] > threshold
        above += goes_up
        below += 1 - goes_up
    for i in range(above):
        rows[below + i] = spare[i]
    return below


@vectorised
def _push_children(stack: Stack, top: int, first: int, below: int, column: int, model: np.ndarray) -> None:
    """Replace the top entry by its two children, the smaller one on top."""
    stack.entries[top].depth += 1
    stack.entries[top].column = column
    stack.entries[top + 1] = stack.entries[top]
    start, end = stack.entries[top].start, stack.entries[top].end
    low_is_smaller = 2 * below < end - start
    low, high = stack.entries[top + low_is_smaller], stack.entries[top + 1 - low_is_smaller]
    low.node, high.node = first, first + 1
    low.end = high.start = start + below
    _copy(model, stack.models[top])
    _copy(model, stack.models[top + 1])


@vectorised
def _share_leaves(entry: np.record, n_leaves: int, low: int, low_share: float) -> None:
    """Give the child that is grown first its share of the parent's leaves. Its sibling gets the rest."""
    allowed, share = entry.most - n_leaves, low_share if entry.node == low else 1 - low_share
    entry.most = n_leaves + min(max(int(share * allowed + 0.5), 1), allowed - 1)


@vectorised
def _write_node(node: np.record, feature: int, threshold: np.float32, child: int, leaf: int) -> None:
    node["feature"], node["threshold"], node["child"], node["leaf"] = feature, threshold, child, leaf


@vectorised
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]
