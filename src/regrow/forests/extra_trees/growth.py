"""Growing a subtree from rows alone."""

import numpy as np

from regrow.forests.compiled import int64, subroutine
from regrow.forests.extra_trees.builder import NODES, add_count, add_leaf, add_split, push, task_at
from regrow.forests.extra_trees.splitter import NO_SPLIT, best_split, group_end, partition
from regrow.forests.extra_trees.state import SplitSettings, Splitter, Task, TrainingRows, TreeBuilder


@subroutine
def _is_settled(
    training: TrainingRows, settings: SplitSettings, counts: np.ndarray, rows: np.ndarray
) -> bool:
    """Whether one class holds enough of a mixed node to end the splitting.

    Weights cannot change a pure leaf's vote, so a class that weighs r times as much as another keeps the
    ground around it that holds fewer than √r of the other's rows.
    """
    total = top = top_weight = 0.0
    start, lightest = int64(0), np.inf
    while start < len(rows):
        end = group_end(rows, training.labels, start)
        class_weight, count = training.class_weights[training.labels[rows[start]]], 0.0
        for i in range(start, end):
            count += counts[rows[np.uint64(i)]]
        if count * class_weight > top:
            top, top_weight = count * class_weight, class_weight
        total += count * class_weight
        lightest = min(lightest, class_weight)
        start = end
    return top >= settings.majority_share * total or total - top + lightest <= np.sqrt(top_weight * lightest)


@subroutine
def _make_leaf(builder: TreeBuilder, labels: np.ndarray, node: int, rows: np.ndarray) -> None:
    add_leaf(builder, node)
    label, count = labels[rows[0]], 0.0
    for i in range(len(rows)):
        if labels[rows[i]] != label:
            add_count(builder, label, count)
            label, count = labels[rows[i]], 0.0
        count += builder.counts[rows[i]]
    add_count(builder, label, count)


@subroutine
def grow(
    training: TrainingRows,
    settings: SplitSettings,
    splitter: Splitter,
    builder: TreeBuilder,
    root: Task,
    floor: int,
) -> None:
    """Replace `root` by a subtree grown on its rows. Tasks below `floor` are the caller's."""
    X, labels = training.readings, training.labels
    may_settle = settings.majority_share < 1 or settings.uneven_weights
    top = push(builder.tasks, floor, root)
    while top > floor:
        top -= 1
        task = task_at(builder.tasks, top)
        rows = builder.order[task.start : task.end]
        feature, threshold = int64(NO_SPLIT), np.float32(0)
        if (
            labels[rows[0]] != labels[rows[-1]]
            and task.depth < settings.max_depth
            and len(rows) >= max(settings.min_samples_split, 2 * settings.min_samples_leaf)
            and not (may_settle and _is_settled(training, settings, builder.counts, rows))
        ):
            feature, threshold = best_split(
                splitter, X, rows, labels, settings.max_features, settings.min_samples_leaf
            )
        if feature == NO_SPLIT:
            _make_leaf(builder, labels, task.node, rows)
            continue
        left, right = partition(builder.order, training, task, feature, threshold, builder.used[NODES])
        add_split(builder, task.node, feature, threshold)
        top = push(builder.tasks, push(builder.tasks, top, right), left)
