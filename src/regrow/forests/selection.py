"""Choosing columns, and how many of them a split tries, on out-of-bag error."""

from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, _safe_indexing, check_random_state, get_tags
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt, StrOptions
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted, validate_data

from regrow.forests.counts import how_many
from regrow.forests.importance import permutation_importances, target_columns, tree_inputs, unseen_rows

_SAMPLE_ROWS = 2000
_LEAST_ROWS_A_CLASS = 10
_TRIAL_TREES = 20
# In standard errors. The bar is high because a small forest on few rows flatters the higher counts.
_CLEARLY_BETTER_COUNT = 3.0
_CLEARLY_LOSES_A_CLASS = 2.0


class OOBFeatureSelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """Backward elimination: drop the weakest columns, refit, repeat, and keep the best set out of bag.

    Parameters
    ----------
    estimator : any of regrow's forests. Extra trees are given bootstrap samples for the search.
    importance : "gain" ranks the columns by `feature_importances_`, "permutation" by shuffling each.
    step : the share of the remaining columns to drop in a round, and always at least one.
    min_features_to_select : where to stop.

    Attributes
    ----------
    curve_ : each number of columns with its out-of-bag error. The lowest is optimistic, having been chosen.

    Examples
    --------
    >>> import numpy as np
    >>> from regrow import ID3ForestClassifier
    >>> X = np.random.default_rng(0).integers(3, size=(300, 8))
    >>> selector = OOBFeatureSelector(ID3ForestClassifier(30, random_state=0)).fit(X, X[:, 2] > X[:, 5])
    >>> selector.get_support(indices=True).tolist()
    [2, 5]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods(["fit", "out_of_bag"])],
        "importance": [StrOptions({"gain", "permutation"})],
        "step": [Interval(RealNotInt, 0, 1, closed="neither")],
        "min_features_to_select": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self, estimator: Any, *, importance: str = "gain", step: float = 0.1, min_features_to_select: int = 1
    ) -> None:
        self.estimator = estimator
        self.importance = importance
        self.step = step
        self.min_features_to_select = min_features_to_select

    def fit(self, X: Any, y: Any) -> Self:
        """Fit a forest for each ever smaller set of columns."""
        self._validate_params()
        is_table = isinstance(X, pd.DataFrame)  # which may hold text, so the forest checks it
        X, y = validate_data(
            self, X, y, skip_check_array=is_table, accept_sparse="csc", dtype=None, ensure_all_finite=False
        )
        forest, sets, errors = _bootstrapped(self.estimator), [np.arange(self.n_features_in_)], []
        while True:
            errors.append(_row_errors(forest.fit(X, y), X, y))
            if len(sets[-1]) <= self.min_features_to_select:
                break
            staying = self._strongest(forest, X, y)
            forest, X = _for_columns(forest, staying), _safe_indexing(X, staying, axis=1)
            sets.append(sets[-1][staying])
        self.curve_ = [(len(kept), float(np.nanmean(each))) for kept, each in zip(sets, errors, strict=True)]
        eligible = _fair_to_every_class(errors, y) if is_classifier(forest) else range(len(sets))
        best = min(eligible, key=lambda place: (self.curve_[place][1], len(sets[place])))
        self.support_ = np.isin(sets[0], sets[best])
        return self

    def _strongest(self, forest: Any, X: Any, y: Any) -> np.ndarray:
        worth = (
            forest.feature_importances_
            if self.importance == "gain"
            else permutation_importances(forest, X, y)
        )
        staying = max(len(worth) - how_many(self.step, len(worth)), self.min_features_to_select)
        return np.sort(np.argsort(-worth, kind="stable")[:staying])

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class FeatureCount(NamedTuple):
    max_features: int
    curve: list[tuple[int, float]]  # each count tried, with its out-of-bag error


def choose_feature_count(estimator: Any, X: Any, y: Any) -> FeatureCount:
    """How many columns a split should try: as many as `estimator` does, unless others do clearly better.

    Small forests on a bounded sample try a few counts. Of those that beat the estimator's own, the nearest
    to it that is as good as the best wins.
    """
    errors = _trials(estimator, X, y)
    own = next(iter(errors))
    curve = {count: float(np.nanmean(each)) for count, each in errors.items()}
    better = [count for count in errors if _lead(errors[count], errors[own]) > _CLEARLY_BETTER_COUNT] or [own]
    best = min(better, key=curve.__getitem__)
    chosen = next(count for count in better if _lead(errors[best], errors[count]) <= _CLEARLY_BETTER_COUNT)
    return FeatureCount(chosen, sorted(curve.items()))


def _trials(estimator: Any, X: Any, y: Any) -> dict[int, np.ndarray]:
    """Row errors at the estimator's own count; at twice that; then further up if it helped, or else down."""
    rows = _sample(np.ravel(y), is_classifier(estimator), check_random_state(estimator.random_state))
    X, y = _safe_indexing(X, rows), np.ravel(y)[rows]
    available = how_many(getattr(estimator, "features_per_tree", None), np.shape(X)[1])
    own = how_many(estimator.max_features, available)
    forest = _bootstrapped(estimator).set_params(n_estimators=min(_TRIAL_TREES, estimator.n_estimators))
    errors: dict[int, np.ndarray] = {}

    def attempt(times: float) -> float:
        count = how_many(int(own * times), available)
        if count not in errors:
            errors[count] = _row_errors(forest.set_params(max_features=count).fit(X, y), X, y)
        return np.nanmean(errors[count])

    usual = attempt(1)
    if not is_classifier(forest):  # or else it would search for these again at every count
        forest.set_params(**forest.chosen_params_)
    attempt(4 if attempt(2) < usual else 0.5)
    return errors


def _bootstrapped(estimator: Any) -> Any:
    estimator = clone(estimator)
    return estimator.set_params(bootstrap=True) if is_classifier(estimator) else estimator


def _for_columns(estimator: Any, kept: np.ndarray) -> Any:
    """An unfitted copy of `estimator`, for a table of just the columns numbered in `kept`."""
    estimator = clone(estimator)
    declared = getattr(estimator, "categorical_features", None)
    if declared is not None:
        estimator.set_params(categorical_features=np.flatnonzero(np.isin(kept, declared)).tolist())
    if isinstance(estimator.max_features, Integral):
        estimator.set_params(max_features=min(int(estimator.max_features), len(kept)))
    return estimator


def _row_errors(forest: Any, X: Any, y: Any) -> np.ndarray:
    """Each row's out-of-bag error, or NaN if every tree saw it. Their mean is one minus `oob_score_`."""
    targets = target_columns(forest, y)
    if not is_classifier(forest):
        squares = (forest.oob_prediction_ - targets[:, 0]) ** 2
        return squares / (targets[~np.isnan(squares)].var() or 1)
    next(unseen_rows(forest, len(targets)))  # raises if no tree left out any row
    votes = forest._out_of_bag_votes(tree_inputs(forest, X))
    return np.where(votes.any(axis=1), votes.argmax(axis=1) != targets.argmax(axis=1), np.nan)


def _fair_to_every_class(errors: list[np.ndarray], y: Any) -> list[int]:
    """Which forests are as good as the best when classes count alike. Plain error overlooks a rare fault."""
    weights = compute_sample_weight("balanced", y)
    best = weights * min(errors, key=lambda each: np.nanmean(weights * each))
    return [
        place for place, each in enumerate(errors) if _lead(best, weights * each) <= _CLEARLY_LOSES_A_CLASS
    ]


def _lead(errors: np.ndarray, others: np.ndarray) -> float:
    """By how many standard errors `errors` are lower than `others`, row for row."""
    savings = others - errors
    savings = savings[~np.isnan(savings)]
    return savings.sum() / np.sqrt(savings @ savings) if savings.any() else 0.0


def _sample(y: np.ndarray, by_class: bool, random: np.random.RandomState) -> np.ndarray:
    """About `_SAMPLE_ROWS` rows, spread evenly over the target's values, with some of every class."""
    shuffled = random.permutation(len(y))
    ranked = shuffled[np.argsort(y[shuffled], kind="stable")]
    places = np.arange(len(y))
    taken = np.diff(places * _SAMPLE_ROWS // len(y), prepend=-1) > 0
    if by_class:
        taken |= places - np.searchsorted(y[ranked], y[ranked]) < _LEAST_ROWS_A_CLASS
    return np.sort(ranked[taken])
