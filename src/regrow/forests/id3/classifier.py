"""The ID3 and C4.5 forest."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import xlogy
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from regrow.errors import InputError
from regrow.forests.counts import at_least, how_many
from regrow.forests.folds import Folds, check_trees_have_rows
from regrow.forests.gaps import Gaps
from regrow.forests.id3.bagging import Bags, GrownTree, grow_trees
from regrow.forests.id3.levels import (
    Categories,
    learn_categories,
    training_table,
    with_derived,
    with_levels,
)
from regrow.forests.id3.splits import SplitSettings
from regrow.forests.id3.text import Vocabulary, learn_vocabulary, with_codes
from regrow.forests.id3.voting import joined
from regrow.forests.importance import permutation_importances
from regrow.forests.nodes import join_trees
from regrow.forests.novelty import CEILING
from regrow.forests.parallel import map_trees, tree_seeds
from regrow.forests.pruning import pruned
from regrow.forests.voting import leaf_votes
from regrow.forests.voting_forest import COUNT, SHARE, VotingForest


class ID3ForestClassifier(VotingForest):
    """A forest of information-gain trees for tables of categories, with or without numeric columns.

    Text columns, gaps and values that training never met need no preparation.

    Parameters
    ----------
    n_estimators, max_depth, max_features, min_samples_split, min_samples_leaf, class_weight, n_jobs, verbose
        As in scikit-learn's `RandomForestClassifier`. Sizes count a row each time that it is drawn.
    bootstrap, max_samples, oob_score, random_state
        Likewise, but with `oob_score=None` the forest is scored whenever it has bootstrap samples.
    criterion : "entropy" takes the highest information gain; "gain_ratio" divides it by the split's entropy.
    many_way : whether a split on a categorical column has a branch for each category, instead of two.
    threshold_splits : whether numeric columns are split at thresholds. If not, each number is a category.
    categorical_features : the numbers of the columns that hold category codes. Text needs no listing.
    features_per_tree : the columns that each tree may use: a count, a share, or None for all.
    max_leaf_nodes : each tree is cut back to this many leaves. `feature_importances_` is of the whole trees.
    voting : a leaf votes with its class shares ("soft") or for its majority class ("hard").

    Attributes
    ----------
    oob_score_, oob_error_ : the share of training rows got right, and wrong, by trees that never saw them.
    feature_importances_ : each column's share of all the information gained.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"house": ["owned", "rented", "rented", None] * 9, "income": [30, 80, 20, 25] * 9})
    >>> forest = ID3ForestClassifier(random_state=0).fit(X, ["approve", "approve", "refuse", "review"] * 9)
    >>> forest.predict(pd.DataFrame({"house": ["rented", None], "income": [95, 25]})).tolist()
    ['approve', 'review']
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = VotingForest._parameter_constraints | {
        "criterion": [StrOptions({"entropy", "log_loss", "gain_ratio"})],
        "many_way": ["boolean"],
        "threshold_splits": ["boolean"],
        "categorical_features": ["array-like", None],
        "features_per_tree": [COUNT, SHARE, None],
    }
    _saved: ClassVar[dict[str, type]] = VotingForest._saved | {
        "vocabulary_": Vocabulary,
        "categories_": Categories,
        "bags_": Bags,
        "gains_": np.ndarray,  # trees by columns
    }
    _saved_if_set: ClassVar[dict[str, type]] = VotingForest._saved_if_set | {"folds_": Folds}

    gains_: np.ndarray

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "entropy",
        many_way: bool = False,
        threshold_splits: bool = True,
        categorical_features: Any = None,
        max_features: float | str | None = "sqrt",
        features_per_tree: float | None = None,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | Callable | None = None,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_leaf_nodes: int | None = None,
        voting: str = "soft",
        class_weight: dict | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.many_way = many_way
        self.threshold_splits = threshold_splits
        self.categorical_features = categorical_features
        self.max_features = max_features
        self.features_per_tree = features_per_tree
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_leaf_nodes = max_leaf_nodes
        self.voting = voting
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, folds: Folds | None = None) -> Self:
        """Grow the forest, and score it on its out-of-bag rows. With `folds`, each tree leaves one out."""
        self._validate_params()
        self.vocabulary_ = learn_vocabulary(X)
        X, y = self._validated(with_codes(X, self.vocabulary_), y)
        check_classification_targets(y)
        weights = self._row_weights(sample_weight, X)
        if not weights.any():
            raise InputError("Every row has a weight of zero: check sample_weight.")
        counted = slice(None) if weights.all() else weights > 0
        folds = self._start_folds(folds, len(X))
        self._forget("folds_", "oob_score_", "oob_decision_function_")
        if folds is not None:
            check_trees_have_rows(folds.left_out[counted], folds.total, self.n_estimators)
            self.folds_ = folds
        self.classes_, labels = np.unique(y, return_inverse=True)
        leveled = self._learn_levels(X, labels, counted, folds)
        readings = with_derived(leveled, self.categories_)
        table = training_table(leveled, labels.astype(np.int32), self.categories_, bool(self.many_way))
        self.bags_ = self._bags(weights)
        settings = self._split_settings(labels, weights, leveled.shape[1])
        shared = self.bags_, folds, table, self.categories_, settings
        with self._progress():
            self._keep(map_trees(grow_trees, self.n_estimators, self.n_jobs, *shared), settings.class_weights)
        if self.bootstrap if self.oob_score is None else self.oob_score:
            self._score_out_of_bag(readings, labels)
        self.novelty_, self.novelty_threshold_ = self._describe(readings[counted], labels[counted]), CEILING
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.gains_.sum(axis=0) / (self.gains_.sum() or 1)

    @property
    def oob_error_(self) -> float:
        return 1 - self.oob_score_

    def out_of_bag(self, tree: int) -> np.ndarray:
        """Which of the training rows this tree never saw."""
        check_is_fitted(self)
        return self.bags_.draw(tree, getattr(self, "folds_", None))[0] == 0

    def permutation_importances(self, X: Any, y: Any) -> np.ndarray:
        """How much a tree's out-of-bag error rises when a column is shuffled. Takes the training rows."""
        return permutation_importances(self, X, y)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        """Take back the state that `to_arrays` gave, even before there were folds, flags and weights."""
        older = {
            "categories_.fold_levels": np.empty((len(arrays["categories_.values"]), 0), np.float32),
            "bags_.weights": np.empty(0, np.float32),
            "bags_.bootstrap": np.asarray(True),
        }
        if "fills_" in arrays:
            older |= Gaps.unflagged_arrays(arrays["fills_"] - arrays["offsets_"])
            older["gains_"] = np.tile(arrays["feature_importances_"], (len(arrays["bags_.seeds"]), 1))
        return super().restore({**older, **arrays})

    def _keep_first(self, n: int) -> None:
        super()._keep_first(n)
        self.bags_, self.gains_ = self.bags_._replace(seeds=self.bags_.seeds[:n]), self.gains_[:n]
        self.oob_score_ = np.nan

    def _tree_gains(self) -> np.ndarray:
        return self.gains_

    def _readings(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        values = super()._readings(with_codes(X, self.vocabulary_))
        return with_derived(with_levels(values, self.categories_), self.categories_)

    def _reading_columns(self) -> np.ndarray:
        return np.append(super()._reading_columns(), self.categories_.derived_from())

    def _learn_levels(
        self, X: np.ndarray, labels: np.ndarray, counted: slice | np.ndarray, folds: Folds | None
    ) -> np.ndarray:
        categorical = self._categorical_columns()
        values = self._learn_readings(X, categorical)
        folds = folds and folds._replace(left_out=folds.left_out[counted])
        self.categories_ = learn_categories(
            values[counted], labels[counted], categorical, bool(self.many_way), folds
        )
        return with_levels(values, self.categories_)

    def _bags(self, weights: np.ndarray) -> Bags:
        draws = how_many(self.max_samples, int(np.count_nonzero(weights)))
        uneven = weights.copy() if np.ptp(weights) else np.empty(0, np.float32)
        seeds = tree_seeds(self.random_state, self.n_estimators)
        return Bags(seeds, len(weights), draws, uneven, bool(self.bootstrap))

    def _categorical_columns(self) -> list[int]:
        columns = range(self.n_features_in_)
        declared = [] if self.categorical_features is None else list(self.categorical_features)
        if any(isinstance(place, bool | np.bool_) or place not in columns for place in declared):
            raise InputError(
                f"categorical_features must list column numbers from 0 to {columns[-1]}, not {declared}."
            )
        chosen = {*declared, *self.vocabulary_.text_columns()}
        return [place for place in columns if place in chosen or not self.threshold_splits]

    def _class_weights(self, labels: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
        if isinstance(self.class_weight, str):
            totals = np.bincount(labels, row_weights)
            return totals.sum() / (len(totals) * np.where(totals > 0, totals, totals.sum()))
        weights = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_[labels])
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError("Every class_weight must be above zero. To ignore a class, leave out its rows.")
        return weights.astype(np.float64)

    def _split_settings(self, labels: np.ndarray, row_weights: np.ndarray, width: int) -> SplitSettings:
        per_tree = how_many(self.features_per_tree, self.n_features_in_)
        counts = np.arange(self.bags_.draws + 1.0)
        return SplitSettings(
            columns_per_tree=self._how_many_readings(per_tree, width),
            columns_per_split=self._how_many_readings(how_many(self.max_features, per_tree), width),
            max_depth=int(self.max_depth or -1),
            min_samples_split=at_least(self.min_samples_split, len(labels)),
            min_samples_leaf=at_least(self.min_samples_leaf, len(labels)),
            gain_ratio=self.criterion == "gain_ratio",
            class_weights=self._class_weights(labels, row_weights),
            x_log_x=xlogy(counts, counts),
        )

    def _keep(self, grown: list[GrownTree], class_weights: np.ndarray) -> None:
        trees, counts = join_trees([tree.nodes for tree in grown]), joined([tree.leaves for tree in grown])
        self.trees_, counts = pruned(trees, counts, class_weights, self.max_leaf_nodes)
        self.votes_ = leaf_votes(counts, class_weights, len(grown), self.voting == "hard").cast()
        self.gains_ = self._by_column(np.array([tree.gains for tree in grown]))
