"""The incremental extra trees."""

from typing import Any

import numpy as np

from regrow.kinds.base import Examples, Review
from regrow.kinds.classes import Classifier
from regrow.sampling import thinned_by_class
from regrow.schemas.settings import Recipe

_MANY_ROWS, _MANY_LEAVES = 100_000, 2000  # with fewer, a loss could not be seen, or the file is small anyway
_COMPARED_ROWS, _ROWS_A_CLASS = 120_000, 1000
_CUTS = 16, 4  # times fewer leaves
_NO_LOSS, _NO_LOSS_TO_A_CLASS = 0.0002, 0.002  # in recall


class ExtraTrees(Classifier):
    increments = True
    tries_relations = True
    settings = Classifier.settings | {
        "entropy_threshold",
        "majority_share",
        "replay_ratio",
        "replay_min_per_class",
        "replay_max_per_class",
    }

    def estimator(self) -> Any:
        from regrow.forests.extra_trees.classifier import IncrementalExtraTreesClassifier

        return IncrementalExtraTreesClassifier()

    def parameters(self, recipe: Recipe) -> dict[str, Any]:
        """Trees that try more features agree more, even when wrong, and so clear an alarm's margins."""
        return ({"max_features": "sqrt"} if recipe.normal else {}) | super().parameters(recipe)

    def lightened(self, forest: Any, training: Examples) -> tuple[Any, Review]:
        """On very many rows, most leaves only remember noise. They go, if no class is the worse for it."""
        leaves, folds = forest.trees_.n_leaves // forest.n_estimators, training.rows["fold"].to_numpy()
        if forest.max_leaf_nodes or (folds >= 0).sum() < _MANY_ROWS or leaves < _MANY_LEAVES:
            return forest, Review({}, [])
        some = thinned_by_class(training.y, _COMPARED_ROWS, _ROWS_A_CLASS)
        X, y, folds = (each[some[folds[some] >= 0]] for each in (training.X, training.y, folds))

        def recalls(forest: Any) -> np.ndarray:
            right = forest.votes_out_of_fold(X, folds).argmax(axis=1) == y
            return np.bincount(y, right) / np.bincount(y).clip(1)

        whole = recalls(forest)
        for times in _CUTS:
            lost = whole - recalls(smaller := forest.cut_back(most := leaves // times))
            if lost.mean() <= _NO_LOSS and lost.max() <= _NO_LOSS_TO_A_CLASS:
                notice = (
                    f"Trees of {most:,} leaves answer as well as trees of {leaves:,}, so the file has those. "
                    "Set max_leaf_nodes to choose."
                )
                return smaller, Review({"max_leaf_nodes": most}, [notice])
        return forest, Review({}, [])
