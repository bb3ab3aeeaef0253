"""How pure each node is, worked out from the leaves' counts so that it holds after any increment."""

import numpy as np

from regrow.forests.compiled import kernel
from regrow.forests.nodes import Trees, Votes


def gini_gains(trees: Trees, counts: Votes, class_weights: np.ndarray, n_features: int) -> np.ndarray:
    """The weighted Gini gain of each feature's splits, as trees by features."""
    purity, splits = purities(trees, counts, class_weights), np.flatnonzero(trees.nodes["leaf"] < 0)
    tree, n_trees = trees.starts.searchsorted(splits, side="right") - 1, len(trees.starts) - 1
    left = trees.starts[tree] + trees.nodes["child"][splits]
    gains = (purity[left] + purity[left + 1] - purity[splits]).clip(0)
    cells = tree * n_features + trees.nodes["feature"][splits]
    return np.bincount(cells, gains, n_trees * n_features).reshape(n_trees, n_features).astype(np.float64)


@kernel
def purities(trees: Trees, counts: Votes, class_weights: np.ndarray) -> np.ndarray:
    """Each node's squared class weights over its weight. A split's Gini gain is its children's less its own.

    A node lists only the classes that it has, so that a thousand classes cost little more than ten.
    """
    purity = np.zeros(len(trees.nodes))
    classes, weights = np.empty(1024, np.int64), np.empty(1024)  # every node's list, end to end
    sums = np.zeros(len(class_weights))
    for t in range(len(trees.starts) - 1):
        nodes = trees.nodes[trees.starts[t] : trees.starts[t + 1]]
        ends = np.zeros(len(nodes) + 1, np.int64)
        for i in range(len(nodes) - 1, -1, -1):  # children come after their parents, so their lists before
            node, end = nodes[i], ends[i + 1]
            while end + len(sums) > len(classes):
                classes, weights = np.concatenate((classes, classes)), np.concatenate((weights, weights))
            if node.leaf >= 0:
                for entry in range(counts.starts[node.leaf], counts.starts[node.leaf + 1]):
                    classes[end] = label = counts.classes[entry]
                    sums[label], end = counts.weights[entry] * class_weights[label], end + 1
            else:
                for entry in range(ends[node.child + 2], ends[node.child]):
                    if sums[classes[entry]] == 0 < weights[entry]:
                        classes[end], end = classes[entry], end + 1
                    sums[classes[entry]] += weights[entry]
            total = squares = 0.0
            for entry in range(ends[i + 1], end):
                weights[entry], sums[classes[entry]] = sums[classes[entry]], 0.0
                total, squares = total + weights[entry], squares + weights[entry] ** 2
            ends[i], purity[trees.starts[t] + i] = end, squares / total if total else 0
    return purity
