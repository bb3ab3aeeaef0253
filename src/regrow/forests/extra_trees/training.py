"""Running the kernels over a whole forest: memory, workers, and joining their results."""

import numpy as np

from regrow.forests.extra_trees.builder import append_trees
from regrow.forests.extra_trees.increment import train_trees
from regrow.forests.extra_trees.state import (
    CountingTrees,
    SplitSettings,
    Splitter,
    TrainingRows,
    TreeBuilder,
    TreeKeys,
)
from regrow.forests.nodes import NODE, Trees
from regrow.forests.parallel import map_trees, writable
from regrow.forests.traversal import find_leaves

# Rows times trees in one kernel call. It bounds the memory reserved, and how long Ctrl-C goes unheard.
_WORK_PER_CALL = 2**22


def empty_trees(n_trees: int) -> CountingTrees:
    """Trees of one empty leaf."""
    nodes = np.zeros(n_trees, NODE)
    nodes["threshold"], nodes["leaf"] = np.inf, np.arange(n_trees)
    no_rows = np.zeros(n_trees + 1, np.int32), np.empty(0, np.int32), np.empty(0, np.float32)
    return CountingTrees(nodes, np.arange(n_trees + 1), *no_rows)


def train(
    forest: CountingTrees, keys: TreeKeys, training: TrainingRows, settings: SplitSettings, n_jobs: int | None
) -> CountingTrees:
    """The trees after training on these rows. The ones given are left as they were."""
    return join_counting_trees(
        map_trees(_train_share, len(keys.seeds), n_jobs, forest, keys, training, settings)
    )


def leaf_order(forest: CountingTrees, readings: np.ndarray) -> np.ndarray:
    """A number for each row that sorts it by its leaves in the first three trees."""
    leaves = find_leaves(Trees(forest.nodes, forest.tree_starts[:4]), readings) % 2**21
    return leaves @ (2 ** np.array([42, 21, 0]))[: leaves.shape[1]]


def _train_share(
    trees: np.ndarray, old: CountingTrees, keys: TreeKeys, training: TrainingRows, settings: SplitSettings
) -> list[CountingTrees]:
    old, training = CountingTrees._make(map(writable, old)), TrainingRows._make(map(writable, training))
    rows, features = training.readings.shape
    nodes = np.diff(old.tree_starts)
    entries = np.diff(old.leaf_starts[(old.tree_starts + np.arange(len(old.tree_starts))) // 2])
    # A row adds at most two nodes and one count, and a builder holds old counts beside their replacements.
    splitter = Splitter.with_room(rows, features)
    builder = TreeBuilder.with_room(
        rows, len(training.class_weights), 2 * (nodes.max() + rows), 2 * entries.max() + rows
    )
    pieces = []
    step = max(1, _WORK_PER_CALL // rows)
    for some in np.split(trees, range(step, len(trees), step)):
        new = CountingTrees.with_room(len(some), (nodes[some] + 2 * rows).sum(), (entries[some] + rows).sum())
        train_trees(old, some[0], keys.of(some), training, settings, splitter, builder, new)
        pieces.append(_trimmed(new))
    return pieces


def _trimmed(forest: CountingTrees) -> CountingTrees:
    """Hand back the unused room, without a copy."""
    nodes = forest.tree_starts[-1]
    leaves = (nodes + len(forest.tree_starts) - 1) // 2
    forest.nodes.resize(nodes, refcheck=False)
    forest.leaf_starts.resize(leaves + 1, refcheck=False)
    forest.classes.resize(forest.leaf_starts[-1], refcheck=False)
    forest.counts.resize(forest.leaf_starts[-1], refcheck=False)
    return forest


def join_counting_trees(pieces: list[CountingTrees]) -> CountingTrees:
    """Put the pieces end to end, letting go of each in turn so that the forest is never in memory twice."""
    if len(pieces) == 1:
        return CountingTrees(*map(writable, pieces[0]))
    sizes = [(len(each.tree_starts) - 1, len(each.nodes), len(each.counts)) for each in pieces]
    whole = CountingTrees.with_room(*np.sum(sizes, axis=0))
    tree = 0
    while pieces:
        piece = CountingTrees(*map(writable, pieces.pop(0)))
        append_trees(piece, whole, tree)
        tree += len(piece.tree_starts) - 1
    return _trimmed(whole)
