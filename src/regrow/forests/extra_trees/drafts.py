"""Editing one tree: opening it, adding nodes and leaves, and packing it away."""

import numpy as np

from regrow.forests.compiled import bare_kernel, int64, subroutine
from regrow.forests.extra_trees.state import Draft, Grove, Task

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
def add_split(draft: Draft, node: int, feature: int, threshold: np.float32) -> None:
    """Make `node` a split whose children are the next two nodes."""
    set_node(draft.tree.nodes, node, feature, threshold, draft.used[NODES], int64(-1))
    draft.used[NODES] += 2


@subroutine
def add_leaf(draft: Draft, node: int) -> None:
    """Make `node` a new leaf, with no rows yet."""
    leaf = draft.used[LEAVES]
    set_node(draft.tree.nodes, node, int64(0), np.float32(np.inf), node, leaf)
    draft.tree.leaf_starts[leaf + 1] = draft.tree.leaf_starts[leaf]
    draft.used[LEAVES] += 1


@subroutine
def add_count(draft: Draft, label: np.uint32, count: float) -> None:
    """Give the newest leaf a class that it does not have yet."""
    tree, end = draft.tree, np.uint64(draft.used[LEAVES])
    entry = np.uint32(tree.leaf_starts[end])
    tree.classes[entry], tree.counts[entry] = label, count
    tree.leaf_starts[end] += 1


@subroutine
def open_tree(grove: Grove, t: int, draft: Grove, used: np.ndarray) -> None:
    """Copy tree `t` into the draft, numbering its leaves from zero."""
    nodes = grove.nodes[grove.tree_starts[t] : grove.tree_starts[t + 1]]
    first_leaf, leaves = (grove.tree_starts[t] + t) // 2, (len(nodes) + 1) // 2
    for i in range(len(nodes)):
        node = nodes[i]
        set_node(draft.nodes, i, node.feature, node.threshold, node.child, node.leaf - first_leaf)
    starts = grove.leaf_starts[first_leaf : first_leaf + leaves + 1]
    for i in range(len(starts)):
        draft.leaf_starts[i] = starts[i] - starts[0]
    classes, counts = grove.classes[starts[0] : starts[-1]], grove.counts[starts[0] : starts[-1]]
    for i in range(len(classes)):
        draft.classes[i], draft.counts[i] = classes[i], counts[i]
    used[NODES], used[LEAVES] = len(nodes), leaves


@subroutine
def pack_tree(draft: Grove, queue: np.ndarray, grove: Grove, t: int) -> None:
    """Write the draft as tree `t`, level by level, with no branch on the kind of node."""
    nodes = grove.nodes[grove.tree_starts[t] :]
    first_leaf = (grove.tree_starts[t] + t) // 2
    queue[0] = 0
    done, queued, leaves = 0, 1, 0
    while done < queued:
        node = draft.nodes[queue[np.uint64(done)]]
        is_split = int64(node.leaf < 0)
        child = done + (queued - done) * is_split
        set_node(nodes, done, node.feature, node.threshold, child, (first_leaf + leaves) | -is_split)
        queue[np.uint64(queued)], queue[np.uint64(queued + 1)] = node.child, node.child + 1
        queue[np.uint64(leaves)] = node.leaf  # the part of the queue already served lists the leaves
        done, queued, leaves = done + 1, queued + 2 * is_split, leaves + 1 - is_split
    grove.tree_starts[t + 1] = grove.tree_starts[t] + done

    starts = grove.leaf_starts[first_leaf:]
    end = np.uint64(starts[0])
    for i in range(leaves):
        entry, last = np.uint64(draft.leaf_starts[queue[i]]), np.uint64(draft.leaf_starts[queue[i] + 1])
        while entry < last:
            grove.classes[end], grove.counts[end] = draft.classes[entry], draft.counts[entry]
            entry, end = entry + np.uint64(1), end + np.uint64(1)
        starts[i + 1] = end


@bare_kernel
def append_grove(piece: Grove, whole: Grove, first_tree: int) -> None:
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
