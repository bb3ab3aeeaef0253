"""One tree of a forest, as an entry of `estimators_`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from regrow.forests.nodes import Trees
from regrow.forests.traversal import find_leaves


@dataclass(frozen=True)
class Tree:
    """It answers like a fitted scikit-learn tree, but with the forest's own labels and leaf numbers."""

    forest: Any = field(repr=False)
    number: int
    gains: Callable[[], np.ndarray] = field(repr=False)  # the forest's, as trees by columns

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.forest._vote_shares(self.forest._readings(X), self._walkable())

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def apply(self, X: Any) -> np.ndarray:
        return find_leaves(self._walkable(), self.forest._readings(X))[:, 0]

    def get_n_leaves(self) -> int:
        return (len(self._nodes()) + 1) // 2

    def get_depth(self) -> int:
        """The most comparisons between the root and a leaf."""
        nodes, level, depth = self._nodes(), np.zeros(1, int), 0
        while len(left := nodes["child"][level[nodes["leaf"][level] < 0]]):
            level, depth = np.r_[left, left + 1], depth + 1
        return depth

    @property
    def classes_(self) -> np.ndarray:
        return self.forest.classes_

    @property
    def feature_importances_(self) -> np.ndarray:
        gains = self.gains()[self.number]
        return gains / (gains.sum() or 1)

    def _walkable(self) -> Trees:
        return self.forest.trees_.only([self.number])

    def _nodes(self) -> np.ndarray:
        return self.forest.trees_.nodes[slice(*self.forest.trees_.starts[self.number : self.number + 2])]


def paths_to(trees: Trees, leaves: np.ndarray) -> sparse.csr_matrix:
    """Rows by nodes, with a one at each node on the way to the row's `leaves`."""
    nodes = trees.nodes
    splits, ends = np.flatnonzero(nodes["leaf"] < 0), np.flatnonzero(nodes["leaf"] >= 0)
    left = nodes["child"][splits] + trees.starts[trees.starts.searchsorted(splits, side="right") - 1]
    parents = np.full(len(nodes), -1)
    parents[left] = parents[left + 1] = splits
    at = ends[nodes["leaf"][ends].argsort()][leaves].ravel()
    visits = [np.stack([np.arange(len(leaves)).repeat(leaves.shape[1]), at])]
    while (below_root := visits[-1][:, parents[visits[-1][1]] >= 0]).size:
        visits.append(np.stack([below_root[0], parents[below_root[1]]]))
    rows, visited = np.hstack(visits)
    return sparse.csr_matrix((np.ones(len(rows), int), (rows, visited)), (len(leaves), len(nodes)))
