"""What the three estimators have in common."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from regrow.forests.nodes import Trees, Votes
from regrow.forests.parallel import map_rows
from regrow.forests.traversal import count_votes, find_leaves
from regrow.precision import as_float32


class Forest(BaseEstimator):
    """A forest in the shared node format."""

    # The fitted attributes that are saved, each with its type: a named tuple of arrays, an array or a number.
    _saved: ClassVar[dict[str, type]] = {"n_features_in_": int, "offsets_": np.ndarray, "trees_": Trees}

    n_jobs: int | None
    offsets_: np.ndarray
    trees_: Trees

    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf that each row reaches in each tree."""
        return map_rows(lambda rows: find_leaves(self.trees_, rows), self._readings(X), self.n_jobs)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The fitted state as plain arrays, for saving without pickle."""
        arrays = {}
        for name, kind in self._saved.items():
            value = getattr(self, name)
            if issubclass(kind, tuple):
                arrays |= {f"{name}.{field}": np.asarray(part) for field, part in value._asdict().items()}
            else:
                arrays[name] = np.asarray(value)
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        """Take back the state that `to_arrays` gave."""
        for name, kind in self._saved.items():
            if fields := getattr(kind, "_fields", None):
                setattr(self, name, kind(*(arrays[f"{name}.{field}"][()] for field in fields)))
            else:
                setattr(self, name, arrays[name] if kind is np.ndarray else kind(arrays[name]))
        return self

    def _readings(self, X: Any) -> np.ndarray:
        """Rows to predict, checked, as the float32 matrix that the trees split on."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=[np.float64, np.float32], ensure_min_samples=0)
        return as_float32(X, self.offsets_)


class VotingForest(ClassifierMixin, Forest):
    """A classifier whose leaves vote."""

    _saved: ClassVar[dict[str, type]] = Forest._saved | {"classes_": np.ndarray, "votes_": Votes}

    classes_: np.ndarray
    votes_: Votes

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the votes, in the order of `classes_`."""
        return self._vote_shares(self._readings(X))

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def _vote_shares(self, readings: np.ndarray) -> np.ndarray:
        def count(rows: np.ndarray) -> np.ndarray:
            return count_votes(self.trees_, self.votes_, rows, len(self.classes_))

        totals = map_rows(count, readings, self.n_jobs)
        return np.divide(totals, len(self.trees_.starts) - 1, dtype=np.float64)
