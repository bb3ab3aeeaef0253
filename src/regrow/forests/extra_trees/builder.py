"""Editing one tree: opening it, adding nodes and leaves, and packing it away."""

import numpy as np

from regrow.forests.compiled import bare_kernel, int64, subroutine
from regrow.forests.extra_trees.state import CountingTrees, Task, TreeBuilder

NODES, LEAVES = 0, 1


@subroutine
def push(tasks: np.ndarray, top: int, task: Task) -> int:
    at = np.uint64(top)
    tasks[at, 0], tasks[at, 1], tasks[at, 2], tasks[at, 3] = task
    return top + 1


@subroutine
def task_at(tasks: np.ndarray, top: int) -> Task:
    at = np.uint64(top)
    return Task(tasks[at, 0], tasks[at, 1], tasks[at, 2], tasks[at, 3])


@subroutine
def set_node(nodes: np.ndarray, at: int, feature: int, threshold: np.float32, child: int, leaf: int) -> None:
    node = nodes[np.uint64(at)]
    node.feature, node.threshold, node.child, node.leaf = feature, threshold, child, leaf


@subroutine
def add_split(builder: TreeBuilder, node: int, feature: int, threshold: np.float32) -> None:
    """Make `node` a split whose children are the next two nodes."""
    set_node(builder.tree.nodes, node, feature, threshold, builder.used[NODES], int64(-1))
    builder.used[NODES] += 2


@subroutine
def add_leaf(builder: TreeBuilder, node: int) -> None:
    """Make `node` a new leaf, with no rows yet."""
    leaf = builder.used[LEAVES]
    set_node(builder.tree.nodes, node, int64(0), np.float32(np.inf), node, leaf)
    builder.tree.leaf_starts[leaf + 1] = builder.tree.leaf_starts[leaf]
    builder.used[LEAVES] += 1


@subroutine
def add_count(builder: TreeBuilder, label: np.uint32, count: float) -> None:
    """Give the newest leaf a class that it does not have yet."""
    tree, end = builder.tree, np.uint64(builder.used[LEAVES])
    entry = np.uint32(tree.leaf_starts[end])
    tree.classes[entry], tree.counts[entry] = label, count
    tree.leaf_starts[end] += 1


@subroutine
def open_tree(forest: CountingTrees, t: int, scratch: CountingTrees, used: np.ndarray) -> None:
    """Copy tree `t` into `scratch`, numbering its leaves from zero."""
    nodes = forest.nodes[forest.tree_starts[t] : forest.tree_starts[t + 1]]
    first_leaf, leaves = (forest.tree_starts[t] + t) // 2, (len(nodes) + 1) // 2
    for i in range(len(nodes)):
        node = nodes[i]
        set_node(scratch.nodes, i, node.feature, node.threshold, node.child, node.leaf - first_leaf)
    starts = forest.leaf_starts[first_leaf : first_leaf + leaves + 1]
    for i in range(len(starts)):
        scratch.leaf_starts[i] = starts[i] - starts[0]
    classes, counts = forest.classes[starts[0] : starts[-1]], forest.counts[starts[0] : starts[-1]]
    for i in range(len(classes)):
        scratch.classes[i], scratch.counts[i] = classes[i], counts[i]
    used[NODES], used[LEAVES] = len(nodes), leaves


@subroutine
def pack_tree(scratch: CountingTrees, queue: np.ndarray, forest: CountingTrees, t: int) -> None:
    """Write `scratch` as tree `t`, level by level, with no branch on the kind of node."""
    nodes = forest.nodes[forest.tree_starts[t] :]
    first_leaf = (forest.tree_starts[t] + t) // 2
    queue[0] = 0
    done, queued, leaves = 0, 1, 0
    while done < queued:
        node = scratch.nodes[queue[np.uint64(done)]]
        is_split = int64(node.leaf < 0)
        child = done + (queued - done) * is_split
        set_node(nodes, done, node.feature, node.threshold, child, (first_leaf + leaves) | -is_split)
        queue[np.uint64(queued)], queue[np.uint64(queued + 1)] = node.child, node.child + 1
        queue[np.uint64(leaves)] = node.leaf  # the part of the queue already served lists the leaves
        done, queued, leaves = done + 1, queued + 2 * is_split, leaves + 1 - is_split
    forest.tree_starts[t + 1] = forest.tree_starts[t] + done

    starts = forest.leaf_starts[first_leaf:]
    end = np.uint64(starts[0])
    for i in range(leaves):
        entry, last = np.uint64(scratch.leaf_starts[queue[i]]), np.uint64(scratch.leaf_starts[queue[i] + 1])
        while entry < last:
            forest.classes[end], forest.counts[end] = scratch.classes[entry], scratch.counts[entry]
            entry, end = entry + np.uint64(1), end + np.uint64(1)
        starts[i + 1] = end


@bare_kernel
def append_trees(piece: CountingTrees, whole: CountingTrees, first_tree: int) -> None:
    """Copy `piece` into `whole` after the trees that are there."""
    first_node = whole.tree_starts[first_tree]
    first_leaf = (first_node + first_tree) // 2
    first_entry = whole.leaf_starts[first_leaf]
    for i in range(len(piece.tree_starts)):
        whole.tree_starts[first_tree + i] = first_node + piece.tree_starts[i]
    for i in range(len(piece.nodes)):
        node = piece.nodes[i]
        leaf = node.leaf + first_leaf * (node.leaf >= 0)
        set_node(whole.nodes, first_node + i, node.feature, node.threshold, int64(node.child), leaf)
    starts, classes, counts = (
        whole.leaf_starts[first_leaf:],
        whole.classes[first_entry:],
        whole.counts[first_entry:],
    )
    for i in range(len(piece.leaf_starts)):
        starts[i] = first_entry + piece.leaf_starts[i]
    for i in range(len(piece.counts)):
        classes[i], counts[i] = piece.classes[i], piece.counts[i]
