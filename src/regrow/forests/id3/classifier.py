"""The ID3 and C4.5 forest."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import xlogy
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from regrow.errors import InputError
from regrow.forests.base import VotingForest
from regrow.forests.counts import how_many
from regrow.forests.folds import Folds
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
from regrow.forests.id3.voting import joined_votes
from regrow.forests.importance import permutation_importances
from regrow.forests.nodes import join_trees
from regrow.forests.novelty import CEILING
from regrow.forests.parallel import map_trees, tree_seeds
from regrow.forests.voting import accuracy
from regrow.precision import column_offsets

_WHOLE = Interval(Integral, 1, None, closed="left")
_COUNT_OR_SHARE = [_WHOLE, Interval(RealNotInt, 0, 1, closed="right"), None]
_NUMBERS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class ID3ForestClassifier(VotingForest):
    """A forest of information-gain trees for tables of categories, with or without numeric columns.

    Text columns, gaps and values that training never met need no preparation.

    Parameters
    ----------
    n_estimators, max_depth, max_features, max_samples, min_samples_leaf, class_weight, n_jobs, random_state
        As in scikit-learn's `RandomForestClassifier`. Sizes count a row each time that it is drawn.
    criterion : "entropy" takes the highest information gain; "gain_ratio" divides it by the split's entropy.
    many_way : whether a split on a categorical column has a branch for each category, instead of two.
    threshold_splits : whether numeric columns are split at thresholds. If not, each number is a category.
    categorical_features : the numbers of the columns that hold category codes. Text needs no listing.
    features_per_tree : the columns that each tree may use: a count, a share, or None for all.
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

    _parameter_constraints: ClassVar[dict[str, list]] = {
        "n_estimators": [_WHOLE],
        "criterion": [StrOptions({"entropy", "gain_ratio"})],
        "many_way": ["boolean"],
        "threshold_splits": ["boolean"],
        "categorical_features": ["array-like", None],
        "max_features": [*_COUNT_OR_SHARE, StrOptions({"sqrt", "log2"})],
        "features_per_tree": _COUNT_OR_SHARE,
        "max_samples": _COUNT_OR_SHARE,
        "max_depth": [_WHOLE, None],
        "min_samples_leaf": [_WHOLE],
        "voting": [StrOptions({"soft", "hard"})],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }
    _saved: ClassVar[dict[str, type]] = VotingForest._saved | {
        "vocabulary_": Vocabulary,
        "fills_": np.ndarray,
        "categories_": Categories,
        "bags_": Bags,
        "feature_importances_": np.ndarray,
        "oob_score_": float,
    }
    _saved_if_set: ClassVar[dict[str, type]] = VotingForest._saved_if_set | {"folds_": Folds}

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
        max_samples: float | None = None,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        voting: str = "soft",
        class_weight: dict | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.many_way = many_way
        self.threshold_splits = threshold_splits
        self.categorical_features = categorical_features
        self.max_features = max_features
        self.features_per_tree = features_per_tree
        self.max_samples = max_samples
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.voting = voting
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, folds: Folds | None = None) -> Self:
        """Grow the forest, and score it on its out-of-bag rows. With `folds`, each tree leaves one out."""
        self._validate_params()
        self.vocabulary_ = learn_vocabulary(X)
        X, y = validate_data(self, with_codes(X, self.vocabulary_), y, **_NUMBERS)
        check_classification_targets(y)
        folds = self._start_folds(folds, len(X))
        self._forget("folds_")
        if folds is not None:
            self.folds_ = folds
        self.classes_, labels = np.unique(y, return_inverse=True)
        leveled = self._learn_levels(X, labels, folds)
        readings = with_derived(leveled, self.categories_)
        table = training_table(leveled, labels.astype(np.int32), self.categories_, bool(self.many_way))
        seeds = tree_seeds(self.random_state, self.n_estimators)
        self.bags_ = Bags(seeds, len(X), how_many(self.max_samples, len(X)))
        settings = self._split_settings(y)
        shared = self.bags_, folds, table, self.categories_, settings
        self._keep(map_trees(grow_trees, self.n_estimators, self.n_jobs, *shared), settings.class_weights)
        self.oob_score_ = accuracy(self._out_of_bag_votes(readings), labels)
        self.novelty_, self.novelty_threshold_ = self._describe(readings, labels), CEILING
        return self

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
        """Take back the state that `to_arrays` gave, even before there were folds."""
        no_folds = {"categories_.fold_levels": np.empty((len(arrays["categories_.values"]), 0), np.float32)}
        return super().restore({**no_folds, **arrays})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _keep_first(self, n: int) -> None:
        super()._keep_first(n)
        self.bags_, self.oob_score_ = self.bags_._replace(seeds=self.bags_.seeds[:n]), np.nan

    def _readings(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = with_codes(X, self.vocabulary_)
        numbers = self._plain_matrix(X)
        if numbers is None:
            numbers = validate_data(self, X, reset=False, ensure_min_samples=0, **_NUMBERS)
        leveled = with_levels(self._as_readings(_filled(numbers, self.fills_)), self.categories_)
        return with_derived(leveled, self.categories_)

    def _learn_levels(self, X: np.ndarray, labels: np.ndarray, folds: Folds | None) -> np.ndarray:
        categorical = self._categorical_columns()
        self.fills_ = np.array([_fill(column, place in categorical) for place, column in enumerate(X.T)])
        X = _filled(X, self.fills_)
        self.offsets_ = column_offsets(X)
        values = self._as_readings(X)
        self.categories_ = learn_categories(values, labels, categorical, bool(self.many_way), folds)
        return with_levels(values, self.categories_)

    def _categorical_columns(self) -> list[int]:
        columns = range(self.n_features_in_)
        declared = [] if self.categorical_features is None else list(self.categorical_features)
        if any(isinstance(place, bool | np.bool_) or place not in columns for place in declared):
            raise InputError(
                f"categorical_features must list column numbers from 0 to {columns[-1]}, not {declared}."
            )
        chosen = {*declared, *self.vocabulary_.text_columns()}
        return [place for place in columns if place in chosen or not self.threshold_splits]

    def _split_settings(self, y: np.ndarray) -> SplitSettings:
        per_tree = how_many(self.features_per_tree, self.n_features_in_)
        weights = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError("Every class_weight must be above zero. To ignore a class, leave out its rows.")
        counts = np.arange(self.bags_.draws + 1.0)
        return SplitSettings(
            columns_per_tree=per_tree,
            columns_per_split=how_many(self.max_features, per_tree),
            max_depth=int(self.max_depth or -1),
            min_samples_leaf=int(self.min_samples_leaf),
            gain_ratio=self.criterion == "gain_ratio",
            hard_votes=self.voting == "hard",
            class_weights=weights.astype(np.float64),
            x_log_x=xlogy(counts, counts),
        )

    def _keep(self, grown: list[GrownTree], class_weights: np.ndarray) -> None:
        self.trees_ = join_trees([tree.nodes for tree in grown])
        self.votes_ = joined_votes([tree.leaves for tree in grown], class_weights)
        gains = np.sum([tree.gains for tree in grown], axis=0)
        self.feature_importances_ = gains / (gains.sum() or 1)


def _fill(column: np.ndarray, categorical: bool) -> float:
    """What stands in for a gap: a category of its own, or the median."""
    known = column[~np.isnan(column)]
    if categorical:
        return float(known.min(initial=0)) - 1
    return float(np.median(known)) if len(known) else 0.0


def _filled(X: np.ndarray, fills: np.ndarray) -> np.ndarray:
    gaps = np.isnan(X)
    return np.where(gaps, fills, X) if gaps.any() else X
