"""Cutting trees back to a number of leaves, keeping the splits that do most to part the classes."""

import numpy as np

from regrow.forests.compiled import bare_kernel
from regrow.forests.nodes import Trees, Votes
from regrow.forests.purity import purities

_HALVINGS = 24


def pruned(
    trees: Trees, counts: Votes, class_weights: np.ndarray, most_leaves: int | None
) -> tuple[Trees, Votes]:
    """`counts` has the leaves' rows in place of their votes. A new leaf holds the rows of all below it."""
    sizes = np.diff(trees.starts)
    if most_leaves is None or sizes.max() < 2 * most_leaves:
        return trees, counts
    owners, room = np.empty(len(trees.nodes), np.int64), np.empty((2, sizes.max()))
    _find_owners(trees, purities(trees, counts, class_weights), int(most_leaves), room, owners)
    places = np.arange(len(owners))
    is_leaf, kept = owners == places, (owners == places) | (owners < 0)
    moved, numbers = np.append(0, kept.cumsum()), is_leaf.cumsum() - 1
    nodes, roots = trees.nodes[kept], trees.starts[:-1].repeat(sizes)[kept]
    ends = is_leaf[kept]
    nodes["child"] = moved[np.where(ends, places[kept], roots + nodes["child"])] - moved[roots]
    nodes["leaf"] = np.where(ends, numbers[kept], -1)
    nodes["feature"][ends], nodes["threshold"][ends] = 0, np.inf
    old = trees.nodes["leaf"]
    becomes = np.empty(len(counts.starts) - 1, np.int64)
    becomes[old[old >= 0]] = numbers[owners[old >= 0]]
    return Trees(nodes, moved[trees.starts]), _merged(counts, becomes, len(class_weights))


def _merged(counts: Votes, becomes: np.ndarray, n_classes: int) -> Votes:
    pairs, pair = np.unique_inverse(becomes.repeat(np.diff(counts.starts)) * n_classes + counts.classes)
    starts = pairs.searchsorted(np.arange(becomes.max() + 2) * n_classes)
    rows = np.bincount(pair, counts.weights)
    return Votes(starts.astype(np.int32), (pairs % n_classes).astype(np.int32), rows.astype(np.float32))


@bare_kernel
def _find_owners(trees: Trees, purity: np.ndarray, most: int, room: np.ndarray, owners: np.ndarray) -> None:
    """For each node, the leaf that it becomes or falls into, or -1 if it stays a split.

    A split stays if it, with those kept below it, gains more than a price for each. The price is the least
    that leaves few enough. Choosing splits one by one would miss a poor one that leads to good ones.
    """
    worth, leaves = room[0], room[1]
    for t in range(len(trees.starts) - 1):
        root = trees.starts[t]
        nodes = trees.nodes[root : trees.starts[t + 1]]
        low, high = -40.0, 10.0  # powers of two, times the root's purity
        for step in range(_HALVINGS + 1):
            power = (low + high) / 2 if step < _HALVINGS else high
            price = purity[root] * 2.0**power if len(nodes) >= 2 * most else -np.inf
            for i in range(len(nodes) - 1, -1, -1):
                worth[i], leaves[i], child = purity[root + i], 1, nodes[i].child
                # A later split costs a little more, or all that gain alike would stay or go together.
                apart = worth[child] + worth[child + (nodes[i].leaf < 0)] - price * (1 + i / len(nodes) / 64)
                if nodes[i].leaf < 0 and apart > worth[i]:
                    worth[i], leaves[i] = apart, leaves[child] + leaves[child + 1]
            low, high = (power, high) if leaves[0] > most else (low, power)
        owners[root] = -1
        for i in range(len(nodes)):
            if owners[root + i] < 0 and leaves[i] == 1:
                owners[root + i] = root + i
            if nodes[i].leaf < 0:
                owners[root + nodes[i].child] = owners[root + nodes[i].child + 1] = owners[root + i]
