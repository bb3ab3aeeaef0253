"""What the three estimators have in common."""

import copy
import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from regrow.errors import InputError
from regrow.forests import novelty
from regrow.forests.folds import ALL_TREES, Folds, by_fold, check_trees_have_rows, checked_folds
from regrow.forests.nodes import Trees, Votes
from regrow.forests.parallel import map_rows, writable
from regrow.forests.traversal import count_votes, find_leaves
from regrow.forests.voting import out_of_bag_votes
from regrow.precision import as_float32


class Forest(BaseEstimator):
    """A forest in the shared node format."""

    # The fitted attributes that are saved, each with its type: a named tuple of arrays, an array or a number.
    _saved: ClassVar[dict[str, type]] = {"n_features_in_": int, "offsets_": np.ndarray, "trees_": Trees}
    _saved_if_set: ClassVar[dict[str, type]] = {"feature_names_in_": np.ndarray, "n_folds_": int}

    n_estimators: int
    n_jobs: int | None
    offsets_: np.ndarray
    trees_: Trees

    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf that each row reaches in each tree."""
        return map_rows(lambda rows: find_leaves(self.trees_, rows), self._readings(X), self.n_jobs)

    def out_of_bag(self, tree: int) -> np.ndarray:
        """Which of the rows given to `fit` this tree never saw."""
        raise NotImplementedError

    def first_trees(self, n: int) -> Self:
        """A forest of only the first `n` trees. It keeps this one's calibration, but no out-of-bag score."""
        check_is_fitted(self)
        if not 1 <= n <= self._n_trees:
            raise InputError(f"The forest has {self._n_trees} trees: ask for 1 to that many, not {n}.")
        if n == self._n_trees:
            return self
        smaller = copy.copy(self)
        smaller._keep_first(int(n))
        return smaller

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The fitted state as plain arrays, for saving without pickle."""
        check_is_fitted(self)
        arrays: dict[str, np.ndarray] = {}
        for name in [*self._saved, *(name for name in self._saved_if_set if hasattr(self, name))]:
            value = getattr(self, name)
            if hasattr(value, "_asdict"):
                arrays |= {f"{name}.{field}": np.asarray(part) for field, part in value._asdict().items()}
            elif np.asarray(value).dtype == object:
                arrays[f"{name}.json"] = np.asarray(json.dumps(value.tolist()))
            else:
                arrays[name] = np.asarray(value)
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        """Take back the state that `to_arrays` gave."""
        self._forget(*self._saved_if_set)
        for name, kind in (self._saved | self._saved_if_set).items():
            if fields := getattr(kind, "_fields", None):
                if name in self._saved or f"{name}.{fields[0]}" in arrays:
                    setattr(self, name, kind(*(writable(arrays[f"{name}.{field}"])[()] for field in fields)))
            elif f"{name}.json" in arrays:
                setattr(self, name, np.array(json.loads(str(arrays[f"{name}.json"])), dtype=object))
            elif name in self._saved or name in arrays:
                setattr(self, name, writable(arrays[name]) if kind is np.ndarray else kind(arrays[name]))
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "trees_")

    @property
    def _n_trees(self) -> int:
        return len(self.trees_.starts) - 1

    def _keep_first(self, n: int) -> None:
        """Replace the attributes, and leave their arrays as they are: a larger forest shares them."""
        self.n_estimators, self.trees_ = n, self.trees_.first(n)

    def _start_folds(self, folds: Folds | None, n_rows: int) -> Folds | None:
        """Check the folds of a fit, and note their number."""
        if folds is None:
            self._forget("n_folds_")
            return None
        folds = checked_folds(folds, n_rows)
        check_trees_have_rows(folds.left_out, folds.total, self.n_estimators)
        self.n_folds_ = folds.total
        return folds

    def _by_fold(self, fold: Any, n_rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return by_fold(fold, n_rows, getattr(self, "n_folds_", 0), self._n_trees)

    def _forget(self, *names: str) -> None:
        for name in names:
            if hasattr(self, name):
                delattr(self, name)

    def _readings(self, X: Any) -> np.ndarray:
        """Rows to predict, checked, as the float32 matrix that the trees split on."""
        plain = self._plain_matrix(X)
        if plain is None:
            check_is_fitted(self)
            plain = validate_data(self, X, reset=False, dtype=[np.float64, np.float32], ensure_min_samples=0)
        return self._as_readings(plain)

    def _plain_matrix(self, X: Any) -> np.ndarray | None:
        """`X`, if it is plainly right. scikit-learn's checks take ten times as long as predicting a row."""
        names = getattr(self, "feature_names_in_", None)
        if names is not None:
            if not hasattr(X, "iloc") or list(getattr(X, "columns", ())) != names.tolist():
                return None
            X = X.to_numpy()
        fits = (
            type(X) is np.ndarray and self.__sklearn_is_fitted__() and X.shape[1:] == (self.n_features_in_,)
        )
        return X if fits and X.dtype.char in "fd" and np.isfinite(X).all() else None

    def _as_readings(self, X: np.ndarray) -> np.ndarray:
        """Numbers beyond float32 become its largest, which lie on the same side of every split."""
        with np.errstate(over="ignore", invalid="ignore"):
            readings = writable(as_float32(X, self.offsets_))
            return readings if np.isfinite(readings.sum()) else np.nan_to_num(readings)


class VotingForest(ClassifierMixin, Forest):
    """A classifier whose leaves vote."""

    _saved: ClassVar[dict[str, type]] = Forest._saved | {
        "classes_": np.ndarray,
        "votes_": Votes,
        "novelty_": novelty.Novelty,
        "novelty_threshold_": float,
    }

    classes_: np.ndarray
    votes_: Votes
    novelty_: novelty.Novelty
    novelty_threshold_: float
    fine_novelty = False  # as in `novelty.describe`

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the votes, in the order of `classes_`."""
        return self._vote_shares(self._readings(X))

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def novelty_score(self, X: Any) -> np.ndarray:
        """How unlike the training rows each row is. Above `novelty_threshold_`, a row is unknown."""
        readings = self._readings(X)
        return novelty.score(self.novelty_, readings, self._vote_shares(readings))

    def votes_out_of_fold(self, X: Any, fold: Any) -> np.ndarray:
        """Each row's vote shares among the trees that leave out its `fold`. Fold -1 asks all the trees."""
        readings = self._readings(X)
        shares = np.empty((len(readings), len(self.classes_)), np.float32)
        for rows, trees in self._by_fold(fold, len(readings)):
            shares[rows] = self._vote_shares(readings[rows], self.trees_.only(trees))
        return shares

    def novelty_out_of_fold(self, X: Any, y: Any, fold: Any, shares: np.ndarray) -> np.ndarray:
        """The novelty scores that these training rows would get if they were fresh.

        Each fold's rows are measured against the other folds' rows, with `shares` from `votes_out_of_fold`.
        Rows of fold -1 are fresh already, so they are measured against `novelty_` and describe nothing.
        """
        readings, fold = self._readings(X), np.asarray(fold)
        check_consistent_length(readings, y, shares)
        labels, scores = pd.factorize(np.ravel(y))[0], np.empty(len(readings))
        for rows, _ in self._by_fold(fold, len(readings)):
            others = (fold != fold[rows[0]]) & (fold != ALL_TREES)
            is_fresh = fold[rows[0]] == ALL_TREES
            known = (
                self.novelty_
                if is_fresh or not others.any()
                else self._describe(readings[others], labels[others])
            )
            scores[rows] = novelty.score(known, readings[rows], shares[rows])
        return scores

    def calibrate_novelty(self, X: Any, false_alarm_rate: float = 0.01) -> Self:
        """Set `novelty_threshold_` from rows of known classes that the forest has not trained on.

        Until then, and again after any more training, only readings far from everything seen are unknown.
        """
        if not 0 <= false_alarm_rate < 1:
            raise ValueError(f"false_alarm_rate must be at least 0 and below 1, not {false_alarm_rate}.")
        scores = self.novelty_score(X) if len(X) else np.empty(0)
        self.novelty_threshold_ = novelty.threshold(scores, false_alarm_rate)
        return self

    def _keep_first(self, n: int) -> None:
        super()._keep_first(n)
        self.votes_ = self.votes_.first(self.trees_.n_leaves)

    def _out_of_bag_votes(self, readings: np.ndarray) -> np.ndarray:
        """The votes on the training rows, from only the trees that never saw each."""
        return out_of_bag_votes(
            self.trees_, self.votes_, len(self.classes_), readings, self.out_of_bag, self.n_jobs
        )

    def _describe(self, readings: np.ndarray, labels: np.ndarray) -> novelty.Novelty:
        return novelty.describe(
            readings, labels, novelty.bounds_of(readings), len(self.trees_.nodes), self.fine_novelty
        )

    def _vote_shares(self, readings: np.ndarray, trees: Trees | None = None) -> np.ndarray:
        trees = self.trees_ if trees is None else trees
        count = partial(count_votes, trees, self.votes_, n_classes=len(self.classes_))
        return np.divide(map_rows(count, readings, self.n_jobs), len(trees.starts) - 1, dtype=np.float64)
