"""What the three estimators have in common."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from regrow.convertible import Convertible
from regrow.forests import novelty
from regrow.forests.nodes import Trees, Votes
from regrow.forests.parallel import map_rows, writable
from regrow.forests.traversal import count_votes, find_leaves
from regrow.precision import as_float32


class Forest(Convertible, BaseEstimator):
    """A forest in the shared node format."""

    # The fitted attributes that are saved, each with its type: a named tuple of arrays, an array or a number.
    _saved: ClassVar[dict[str, type]] = {"n_features_in_": int, "offsets_": np.ndarray, "trees_": Trees}
    _saved_if_set: ClassVar[dict[str, type]] = {"feature_names_in_": np.ndarray}

    n_jobs: int | None
    offsets_: np.ndarray
    trees_: Trees

    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf that each row reaches in each tree."""
        return map_rows(lambda rows: find_leaves(self.trees_, rows), self._readings(X), self.n_jobs)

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
                setattr(self, name, kind(*(writable(arrays[f"{name}.{field}"])[()] for field in fields)))
            elif f"{name}.json" in arrays:
                setattr(self, name, np.array(json.loads(str(arrays[f"{name}.json"])), dtype=object))
            elif name in self._saved or name in arrays:
                setattr(self, name, writable(arrays[name]) if kind is np.ndarray else kind(arrays[name]))
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "trees_")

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

    def calibrate_novelty(self, X: Any, false_alarm_rate: float = 0.01) -> Self:
        """Set `novelty_threshold_` from rows of known classes that the forest has not trained on.

        Until then, and again after any more training, only readings far from everything seen are unknown.
        """
        if not 0 <= false_alarm_rate < 1:
            raise ValueError(f"false_alarm_rate must be at least 0 and below 1, not {false_alarm_rate}.")
        scores = self.novelty_score(X) if len(X) else np.empty(0)
        self.novelty_threshold_ = novelty.threshold(scores, false_alarm_rate)
        return self

    def _fit_novelty(self, readings: np.ndarray, labels: np.ndarray) -> None:
        """Describe the training rows, once `trees_` is set. `labels` are indices into `classes_`."""
        self.novelty_ = novelty.describe(
            readings, labels, novelty.bounds_of(readings), len(self.trees_.nodes)
        )
        self.novelty_threshold_ = novelty.CEILING

    def _vote_shares(self, readings: np.ndarray) -> np.ndarray:
        def count(rows: np.ndarray) -> np.ndarray:
            return count_votes(self.trees_, self.votes_, rows, len(self.classes_))

        totals = map_rows(count, readings, self.n_jobs)
        return np.divide(totals, len(self.trees_.starts) - 1, dtype=np.float64)
