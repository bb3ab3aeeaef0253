"""Putting a new split above an old one.

Upper splits were chosen before a new class existed, and may ignore the one sensor that shows it.
"""

import numpy as np

from regrow.forests.compiled import int64, subroutine
from regrow.forests.extra_trees.builder import NODES, add_split, set_node
from regrow.forests.extra_trees.splitter import NO_SPLIT, best_split_on, draw_sample, group_end, partition
from regrow.forests.extra_trees.state import SplitSettings, Splitter, Task, TrainingRows, TreeBuilder

_FEWEST_NOVEL_ROWS = 12
_LEAST_SET_ASIDE = 0.1  # of the node's novel rows, by weight
_LEAST_NOVEL_SHARE = 0.6  # of the weight on the new side
_SAMPLE_PER_GROUP = 16
_NEITHER, _LEFT, _RIGHT = range(3)


@subroutine
def _is_worth_trying(rows: np.ndarray, novel: np.ndarray) -> bool:
    """Novel rows sit together, at one end or the other."""
    if len(rows) <= _FEWEST_NOVEL_ROWS or novel[rows[0]] == novel[rows[-1]]:
        return False
    first = group_end(rows, novel, int64(0))
    return (first if novel[rows[0]] else len(rows) - first) >= _FEWEST_NOVEL_ROWS


@subroutine
def _novel_side(
    training: TrainingRows, rows: np.ndarray, weights: np.ndarray, feature: int, threshold: np.float32
) -> int:
    """The side of a split that sets enough novel rows apart from the old ones."""
    total = novel = right = novel_right = np.float32(0)
    for i in range(len(rows)):
        row = rows[i]
        novel_weight = weights[row] * np.float32(training.novel[row])
        goes_right = np.float32(training.readings[row, np.uint32(feature)] > threshold)
        total, novel = total + weights[row], novel + novel_weight
        right, novel_right = right + weights[row] * goes_right, novel_right + novel_weight * goes_right
    side, whole, aside = _RIGHT, right, novel_right
    if novel_right * total < novel * right:
        side, whole, aside = _LEFT, total - right, novel - novel_right
    return side if aside >= max(_LEAST_SET_ASIDE * novel, _LEAST_NOVEL_SHARE * whole) else _NEITHER


@subroutine
def graft(
    training: TrainingRows, settings: SplitSettings, splitter: Splitter, builder: TreeBuilder, task: Task
) -> tuple[bool, Task, Task]:
    """Try for a graft at the task's node. Gives its side still to grow, and the old subtree's side."""
    X, rows, min_rows = training.readings, builder.order[task.start : task.end], settings.min_samples_leaf
    if not _is_worth_trying(rows, training.novel):
        return False, task, task
    sample = splitter.sample[: draw_sample(splitter, rows, training.novel, _SAMPLE_PER_GROUP * min_rows)]
    feature, threshold = best_split_on(
        splitter, X, sample, training.novel, splitter.sample_weights, settings.max_features, min_rows
    )
    # Most tries fail, and the sample shows that cheaply.
    if feature == NO_SPLIT or not _novel_side(training, sample, splitter.sample_weights, feature, threshold):
        return False, task, task
    side = _novel_side(training, rows, splitter.weights, feature, threshold)
    if side == _NEITHER:
        return False, task, task
    left, right = partition(builder.order, training, task, feature, threshold, builder.used[NODES])
    new, old = (left, right) if side == _LEFT else (right, left)
    moved = builder.tree.nodes[task.node]
    set_node(builder.tree.nodes, old.node, moved.feature, moved.threshold, moved.child, moved.leaf)
    add_split(builder, task.node, feature, threshold)
    return True, new, old
