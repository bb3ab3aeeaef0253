"""Mean decrease in impurity, worked out from the leaves' counts so that it holds after any increment."""

import numpy as np

from regrow.forests.compiled import kernel
from regrow.forests.extra_trees.state import CountingTrees


@kernel
def gini_gains(forest: CountingTrees, class_weights: np.ndarray, n_features: int) -> np.ndarray:
    """The weighted Gini gain of each feature's splits, as trees by features.

    A node lists only the classes that it has, so that a thousand classes cost little more than ten.
    """
    gains = np.zeros((len(forest.tree_starts) - 1, n_features))
    classes, weights = np.empty(1024, np.int64), np.empty(1024)  # every node's list, end to end
    sums = np.zeros(len(class_weights))
    for t in range(len(gains)):
        nodes = forest.nodes[forest.tree_starts[t] : forest.tree_starts[t + 1]]
        ends, purity = np.zeros(len(nodes) + 1, np.int64), np.zeros(len(nodes))
        for i in range(len(nodes) - 1, -1, -1):  # children come after their parents, so their lists before
            node, end = nodes[i], ends[i + 1]
            while end + len(sums) > len(classes):
                classes, weights = np.concatenate((classes, classes)), np.concatenate((weights, weights))
            if node.leaf >= 0:
                for entry in range(forest.leaf_starts[node.leaf], forest.leaf_starts[node.leaf + 1]):
                    label = forest.classes[entry]
                    classes[end], sums[label], end = (
                        label,
                        forest.counts[entry] * class_weights[label],
                        end + 1,
                    )
            else:
                for entry in range(ends[node.child + 2], ends[node.child]):
                    if sums[classes[entry]] == 0 < weights[entry]:
                        classes[end], end = classes[entry], end + 1
                    sums[classes[entry]] += weights[entry]
            total = squares = 0.0
            for entry in range(ends[i + 1], end):
                weights[entry], sums[classes[entry]] = sums[classes[entry]], 0.0
                total, squares = total + weights[entry], squares + weights[entry] ** 2
            ends[i], purity[i] = end, squares / total
            if node.leaf < 0:
                gains[t, node.feature] += max(0.0, purity[node.child] + purity[node.child + 1] - purity[i])
    return gains
