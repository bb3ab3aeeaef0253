"""Mean decrease in impurity, worked out from the leaves' counts so that it holds after any increment."""

import numpy as np

from regrow.forests.compiled import kernel
from regrow.forests.extra_trees.state import CountingTrees


@kernel
def gini_gains(forest: CountingTrees, class_weights: np.ndarray, n_features: int) -> np.ndarray:
    """The weighted Gini gain of each feature's splits, as trees by features."""
    gains = np.zeros((len(forest.tree_starts) - 1, n_features))
    for t in range(len(gains)):
        nodes = forest.nodes[forest.tree_starts[t] : forest.tree_starts[t + 1]]
        weights, purity = np.zeros((len(nodes), len(class_weights))), np.zeros(len(nodes))
        for i in range(len(nodes) - 1, -1, -1):  # children come after their parents
            node = nodes[i]
            if node.leaf >= 0:
                for entry in range(forest.leaf_starts[node.leaf], forest.leaf_starts[node.leaf + 1]):
                    weights[i, forest.classes[entry]] = (
                        forest.counts[entry] * class_weights[forest.classes[entry]]
                    )
            total = squares = 0.0
            for label in range(len(class_weights)):
                if node.leaf < 0:
                    weights[i, label] = weights[node.child, label] + weights[node.child + 1, label]
                total, squares = total + weights[i, label], squares + weights[i, label] ** 2
            purity[i] = squares / total
            if node.leaf < 0:
                gains[t, node.feature] += max(0.0, purity[node.child] + purity[node.child + 1] - purity[i])
    return gains
