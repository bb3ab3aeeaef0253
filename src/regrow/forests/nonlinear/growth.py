"""The kernel that grows one tree, with a linear model in every node."""

from typing import NamedTuple

import numpy as np

from regrow.forests.compiled import kernel
from regrow.forests.nodes import NODE
from regrow.forests.nonlinear.algebra import dot, subtract_multiple, vectorised
from regrow.forests.nonlinear.ridge import Data, Rules, Sample, System, correct_slopes, gather, subtract_model
from regrow.forests.nonlinear.splits import Search, best_split

# A larger node is fitted and split on a sample: its descendants correct what that misses.
_SAMPLE_ROWS = 1024
_PADDING = 16
# The smaller child is grown first, so no more nodes than this can wait.
_MOST_WAITING = 40

_WAITING = np.dtype(
    [("node", "i8"), ("start", "i8"), ("end", "i8"), ("depth", "i8"), ("column", "i8"), ("span", "f8")]
)
_LEAF = np.dtype([("lowest", "f8"), ("highest", "f8"), ("parent_span", "f8"), ("noise", "f8")])


class Grown(NamedTuple):
    """One tree, in the units of the readings."""

    nodes: np.ndarray
    leaves: np.ndarray  # _LEAF
    models: np.ndarray  # each leaf's slopes, then its intercept
    centres: np.ndarray  # each leaf's mean row
    gains: np.ndarray  # the squared error that each column removed


@vectorised
def _target_range(targets: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    lowest, highest = np.inf, -np.inf
    for row in rows:
        lowest, highest = min(lowest, targets[row]), max(highest, targets[row])
    return lowest, highest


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
def _restore_targets(sample: Sample, model: np.ndarray) -> None:
    for column in range(len(sample.values)):
        subtract_multiple(sample.residuals, -model[column], sample.values[column])


@vectorised
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@vectorised
def _wait(entry: np.void, node: int, start: int, end: int, depth: int, column: int, span: float) -> None:
    entry["node"], entry["start"], entry["end"] = node, start, end
    entry["depth"], entry["column"], entry["span"] = depth, column, span


@vectorised
def _write_node(node: np.void, feature: int, threshold: float, child: int, leaf: int) -> None:
    node["feature"], node["threshold"], node["child"], node["leaf"] = feature, threshold, child, leaf


@kernel
def grow_tree(data: Data, rules: Rules, rows: np.ndarray, state: np.ndarray) -> Grown:
    """Grow a tree on `rows`, which are reordered."""
    width, most_leaves = data.readings.shape[1], len(rows) // rules.min_leaf + 1
    tree = Grown(
        np.empty(2 * most_leaves, NODE),
        np.empty(most_leaves, _LEAF),
        np.empty((most_leaves, width + 1)),
        np.empty((most_leaves, width)),
        np.zeros(width),
    )
    longest = len(rows) + _PADDING
    values, residuals = np.empty(width * longest), np.empty(longest)
    means, squares = np.empty(width), np.empty(width)
    system = System(
        np.empty(width + 1, np.int64),
        np.empty((width, width)),
        np.empty(width),
        np.empty(width),
        np.empty(width + 1),
    )
    search = Search(np.arange(width), np.empty(longest), state)
    spare, model = np.empty(len(rows), np.uint32), np.empty(width + 1)
    waiting, inherited = np.empty(_MOST_WAITING, _WAITING), np.zeros((_MOST_WAITING, width + 1))
    _wait(waiting[0], 0, 0, len(rows), 0, -1, 0.0)
    top, n_nodes, n_leaves, sampling = 0, 1, 0, True
    while top >= 0:
        entry = waiting[top]
        node, start, end, depth = entry.node, entry.start, entry.end, entry.depth
        own = rows[start:end]
        lowest, highest = _target_range(data.targets, own)
        may_split = len(own) >= 2 * rules.min_leaf and depth < rules.max_depth and highest > lowest
        size = min(len(own), _SAMPLE_ROWS) if may_split and sampling else len(own)
        padded = -(-size // _PADDING) * _PADDING
        sample = Sample(
            size, values[: width * padded].reshape(width, padded), residuals[:padded], means, squares
        )
        gather(sample, data, own, state)
        _copy(inherited[top], model)
        shift = subtract_model(sample, model)
        noise = np.sqrt(dot(sample.residuals, sample.residuals) / size + shift * shift)
        model[width] += shift
        terms = correct_slopes(model, system, sample, data, rules)
        if entry.column >= 0:
            tree.gains[entry.column] += shift * shift * len(own)
        for i in range(terms):
            tree.gains[system.terms[i]] += system.vector[i] * system.pulls[system.terms[i]] * len(own) / size
        column, threshold, below = -1, np.float32(0), 0
        if may_split:
            if not rules.on_residuals:
                _restore_targets(sample, model)
            column, threshold = best_split(
                sample, system, terms, search, rules, rules.min_leaf * size / len(own)
            )
        if column >= 0:
            below = _partition(own, spare, data.readings[:, column], threshold)
        if min(below, len(own) - below) >= rules.min_leaf:
            _write_node(tree.nodes[node], column, threshold, n_nodes, -1)
            first = top + (2 * below < len(own))
            _wait(waiting[first], n_nodes, start, start + below, depth + 1, column, highest - lowest)
            _wait(
                waiting[2 * top + 1 - first],
                n_nodes + 1,
                start + below,
                end,
                depth + 1,
                column,
                highest - lowest,
            )
            _copy(model, inherited[top])
            _copy(model, inherited[top + 1])
            top, n_nodes, sampling = top + 1, n_nodes + 2, True
        elif size < len(own):
            sampling = False
        else:
            _write_node(tree.nodes[node], 0, np.inf, node, n_leaves)
            leaf = tree.leaves[n_leaves]
            leaf.lowest, leaf.highest, leaf.parent_span, leaf.noise = lowest, highest, entry.span, noise
            _copy(model, tree.models[n_leaves])
            _copy(means, tree.centres[n_leaves])
            top, n_leaves, sampling = top - 1, n_leaves + 1, True
    return Grown(
        tree.nodes[:n_nodes],
        tree.leaves[:n_leaves],
        tree.models[:n_leaves],
        tree.centres[:n_leaves],
        tree.gains,
    )
