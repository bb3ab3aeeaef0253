"""Training existing trees on more rows. A first fit is the same, on trees of one empty leaf."""

import numpy as np

from regrow.forests.compiled import bare_kernel, int64, random_below, random_fraction, subroutine
from regrow.forests.extra_trees.builder import (
    LEAVES,
    add_count,
    add_leaf,
    open_tree,
    pack_tree,
    push,
    task_at,
)
from regrow.forests.extra_trees.grafts import graft
from regrow.forests.extra_trees.growth import grow
from regrow.forests.extra_trees.splitter import partition
from regrow.forests.extra_trees.state import (
    CountingTrees,
    SplitSettings,
    Splitter,
    Task,
    TrainingRows,
    TreeBuilder,
    TreeKeys,
)


@bare_kernel
def draw_bootstrap(random: np.ndarray, draws: int, times: np.ndarray) -> None:
    """Count in `times` how often each row is drawn."""
    for row in range(len(times)):
        times[row] = 0
    for _ in range(draws):
        times[random_below(random, len(times))] += 1


@subroutine
def _take_rows(
    training: TrainingRows, draws: int, fold_bit: np.uint32, splitter: Splitter, builder: TreeBuilder
) -> int:
    """Choose and weigh this tree's rows, and say how many there are."""
    taken, any_to_take, bootstrap = 0, True, draws > 0
    while taken == 0 and any_to_take:
        any_to_take = False
        if bootstrap:
            draw_bootstrap(splitter.random, draws, builder.counts)
        for row in training.by_class:
            if training.left_out[row] & fold_bit:
                continue
            label = training.labels[row]
            count, chance = training.counts[row], training.class_chances[label]
            any_to_take |= count > 0
            if bootstrap:
                count *= builder.counts[row]
            elif chance < 1 and row >= training.first_fresh:
                count *= np.float32(random_fraction(splitter.random) < chance) / chance
            builder.counts[row], splitter.weights[row] = count, count * training.class_weights[label]
            builder.order[np.uint64(taken)] = row
            taken += count > 0
        bootstrap = False  # a sample that drew only weightless rows falls back to all of them
    return taken


@subroutine
def _any_fresh(rows: np.ndarray, first_fresh: int) -> bool:
    latest = max(rows[0], rows[-1]) if len(rows) else np.uint32(0)
    if latest < first_fresh:  # a new class sits at one end, which usually settles it
        for i in range(len(rows)):
            latest = max(latest, rows[i])
    return bool(latest >= first_fresh)


@subroutine
def _tally_leaves(builder: TreeBuilder, node: int) -> None:
    """Add the counts of every leaf under `node` to the tally."""
    tree, waiting = builder.tree, 1
    builder.queue[0] = node
    while waiting:
        waiting -= 1
        here = tree.nodes[builder.queue[waiting]]
        if here.leaf < 0:
            builder.queue[waiting], builder.queue[waiting + 1] = here.child, here.child + 1
            waiting += 2
        else:
            for entry in range(tree.leaf_starts[here.leaf], tree.leaf_starts[here.leaf + 1]):
                builder.tally[tree.classes[entry]] += tree.counts[entry]


@subroutine
def _entropy(tally: np.ndarray, class_weights: np.ndarray) -> float:
    total = spread = 0.0
    for label in range(len(tally)):
        weight = tally[label] * class_weights[label]
        if weight > 0:
            total, spread = total + weight, spread + weight * np.log2(weight)
    return np.log2(total) - spread / total


@subroutine
def _reopen_leaf(training: TrainingRows, settings: SplitSettings, builder: TreeBuilder, task: Task) -> bool:
    """Tally what the leaf now holds, and say whether to grow it."""
    tally, found, rows = builder.tally, builder.found, builder.order[task.start : task.end]
    _tally_leaves(builder, task.node)
    for i in range(len(rows)):
        found[training.labels[rows[i]]] = 1
    held = witnessed = 0.0
    for label in range(len(tally)):
        held += tally[label]
        witnessed += tally[label] * found[label]
        found[label] = 0
    for i in range(len(rows)):
        # Replayed rows are in the leaf's counts already.
        tally[training.labels[rows[i]]] += builder.counts[rows[i]] * (rows[i] >= training.first_fresh)
    if held == 0:
        return True
    if witnessed < held / 2 or task.depth >= settings.max_depth:
        return False
    return (
        settings.entropy_threshold == 0
        or _entropy(tally, training.class_weights) > settings.entropy_threshold
    )


@subroutine
def _settle_counts(builder: TreeBuilder, first_leaf: int) -> None:
    """Scale the leaves made since `first_leaf` to hold the tally. The last takes any class that none has."""
    tree, tally, found = builder.tree, builder.tally, builder.found
    first, last = tree.leaf_starts[first_leaf], tree.leaf_starts[builder.used[LEAVES]]
    classes, counts = tree.classes[first:last], tree.counts[first:last]
    for i in range(len(classes)):
        found[classes[i]] += counts[i]
    for i in range(len(classes)):
        if tally[classes[i]] > 0:
            counts[i] *= tally[classes[i]] / found[classes[i]]
    for label in range(len(tally)):
        if tally[label] > 0 and found[label] == 0:
            add_count(builder, np.uint32(label), tally[label])
        tally[label] = found[label] = 0


@subroutine
def _train_tree(
    training: TrainingRows, settings: SplitSettings, splitter: Splitter, builder: TreeBuilder, root: Task
) -> None:
    # A graft pushes the old subtree down a level, so under a depth limit every node needs a visit.
    visit_all = settings.max_depth < len(builder.tasks)
    top = push(builder.tasks, int64(0), root)
    while top:
        top -= 1
        task = task_at(builder.tasks, top)
        node, first_leaf = builder.tree.nodes[task.node], builder.used[LEAVES]
        too_deep = node.leaf < 0 and task.depth >= settings.max_depth
        fresh = _any_fresh(builder.order[task.start : task.end], training.first_fresh)
        if not fresh and not (visit_all and node.leaf < 0):
            continue
        ends_here = node.leaf >= 0 or too_deep
        if ends_here:
            grows = _reopen_leaf(training, settings, builder, task)
        else:
            grows, task, rest = graft(training, settings, splitter, builder, task)
            if not grows:
                feature, child = int64(node.feature), int64(node.child)
                left, rest = partition(builder.order, training, task, feature, node.threshold, child)
                top = push(builder.tasks, top, left)
            top = push(builder.tasks, top, rest)
        if grows:
            grow(training, settings, splitter, builder, task, top)
        elif ends_here:
            add_leaf(builder, task.node)
        if ends_here:
            _settle_counts(builder, first_leaf)


@bare_kernel
def train_trees(
    old: CountingTrees,
    first_tree: int,
    keys: TreeKeys,
    training: TrainingRows,
    settings: SplitSettings,
    splitter: Splitter,
    builder: TreeBuilder,
    new: CountingTrees,
) -> None:
    """Write to `new` what these rows make of the trees from `first_tree` on, one for each seed."""
    for t in range(len(keys.seeds)):
        splitter.random[0] = keys.seeds[t]
        for feature in range(training.readings.shape[1]):
            splitter.features[feature] = feature
        open_tree(old, first_tree + t, builder.tree, builder.used)
        taken = _take_rows(training, settings.draws, keys.fold_bits[t], splitter, builder)
        zero = int64(0)
        _train_tree(training, settings, splitter, builder, Task(zero, zero, taken, zero))
        pack_tree(builder.tree, builder.queue, new, t)
