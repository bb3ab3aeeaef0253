"""Choosing columns, and how many of them a split tries, on out-of-bag error."""

from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, _safe_indexing, check_random_state, get_tags
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from regrow.forests.counts import how_many
from regrow.forests.importance import out_of_bag_answers, permutation_importances, target_columns

_SAMPLE_ROWS = 2000
_TRIAL_TREES = 20
_STANDARD_ERRORS = 2.0


class OOBFeatureSelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """Backward elimination: drop the weakest columns, refit, repeat, and keep the best set out of bag."""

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
        X, y = validate_data(self, X, y, skip_check_array=is_table, dtype=None, ensure_all_finite=False)
        kept = np.arange(self.n_features_in_)
        sets, errors = [], []
        while True:
            columns = _safe_indexing(X, kept, axis=1)
            forest = _bootstrapped(for_columns(self.estimator, kept)).fit(columns, y)
            sets.append(kept)
            errors.append(_row_errors(forest, columns, y))
            if len(kept) <= self.min_features_to_select:
                break
            kept = kept[self._strongest(forest, columns, y)]
        self.curve_ = [
            (len(kept), float(np.nanmean(error))) for kept, error in zip(sets, errors, strict=True)
        ]
        best = min(range(len(sets)), key=lambda place: self.curve_[place][::-1])
        self.support_ = np.isin(np.arange(self.n_features_in_), sets[best])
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
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class FeatureCount(NamedTuple):
    max_features: int
    curve: list[tuple[int, float]]  # each count tried, with its out-of-bag error


def choose_feature_count(estimator: Any, X: Any, y: Any) -> FeatureCount:
    """The number of columns for a split to try: the estimator's own, unless another is clearly better."""
    rows = _sample(y, is_classifier(estimator), check_random_state(estimator.random_state))
    X, y = _safe_indexing(X, rows), np.asarray(y)[rows]
    available = np.shape(X)[1]
    default = how_many(estimator.max_features, available)
    errors = {}
    for count in sorted({how_many(int(default * times), available) for times in (0.5, 1, 2, 4)}):
        forest = _bootstrapped(estimator).set_params(max_features=count, n_estimators=_TRIAL_TREES)
        errors[count] = _row_errors(forest.fit(X, y), X, y)
    curve = {count: float(np.nanmean(error)) for count, error in errors.items()}
    better = [count for count in errors if _clearly_below(errors[count], errors[default])]
    return FeatureCount(min(better, key=curve.__getitem__, default=default), list(curve.items()))


def for_columns(estimator: Any, kept: np.ndarray) -> Any:
    """An unfitted copy of `estimator` for the columns numbered in `kept` alone."""
    estimator = clone(estimator)
    if getattr(estimator, "categorical_features", None) is not None:
        estimator.categorical_features = np.flatnonzero(
            np.isin(kept, estimator.categorical_features)
        ).tolist()
    if isinstance(estimator.max_features, Integral):
        estimator.max_features = min(estimator.max_features, len(kept))
    return estimator


def _bootstrapped(estimator: Any) -> Any:
    estimator = clone(estimator)
    return estimator.set_params(bootstrap=True) if hasattr(estimator, "bootstrap") else estimator


def _row_errors(forest: Any, X: Any, y: Any) -> np.ndarray:
    """Each row's out-of-bag error, or NaN if every tree saw it. Their mean is one minus `oob_score_`."""
    targets = target_columns(forest, y)
    totals, trees = np.zeros(targets.shape), np.zeros(len(targets))
    for rows, answers in out_of_bag_answers(forest, X):
        totals[rows] += answers
        trees[rows] += 1
    judged, errors = trees > 0, np.full(len(targets), np.nan)
    if is_classifier(forest):
        errors[judged] = totals[judged].argmax(axis=1) != targets[judged].argmax(axis=1)
    else:
        errors[judged] = (totals[judged, 0] / trees[judged] - targets[judged, 0]) ** 2 / (
            targets[judged].var() or 1
        )
    return errors


def _clearly_below(errors: np.ndarray, others: np.ndarray) -> bool:
    savings = (others - errors)[~np.isnan(others - errors)]
    return len(savings) > 1 and savings.mean() > _STANDARD_ERRORS * savings.std(ddof=1) / np.sqrt(
        len(savings)
    )


def _sample(y: Any, by_class: bool, random: np.random.RandomState) -> np.ndarray:
    """About `_SAMPLE_ROWS` rows, spread evenly over the classes or over the target's range."""
    shuffled = random.permutation(len(y))
    ranked = shuffled[np.argsort(np.asarray(y)[shuffled], kind="stable")]
    return np.sort(ranked[:: -(-len(y) // _SAMPLE_ROWS)])
