"""What the three estimators have in common."""

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import (
    check_is_fitted,
    validate_data,
)

from regrow.errors import InputError
from regrow.forests.counts import how_many
from regrow.forests.folds import Folds, by_fold, check_trees_have_rows, checked_folds
from regrow.forests.gaps import Gaps
from regrow.forests.members import paths_to
from regrow.forests.nodes import Trees
from regrow.forests.parallel import map_rows, writable
from regrow.forests.traversal import find_leaves
from regrow.precision import as_float32, column_offsets


class Forest(BaseEstimator):
    """A forest in the shared node format."""

    # The fitted attributes that are saved, each with its type: a named tuple of arrays, an array or a number.
    _saved: ClassVar[dict[str, type]] = {"n_features_in_": int, "offsets_": np.ndarray, "trees_": Trees}
    _saved_if_set: ClassVar[dict[str, type]] = {
        "feature_names_in_": np.ndarray,
        "n_folds_": int,
        "gaps_": Gaps,
    }

    n_estimators: int
    n_jobs: int | None
    offsets_: np.ndarray
    gaps_: Gaps
    trees_: Trees

    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf that each row reaches in each tree."""
        return map_rows(lambda rows: find_leaves(self.trees_, rows), self._readings(X), self.n_jobs)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The nodes that each row passes, as rows by nodes, and where each tree's nodes start."""
        leaves = self.apply(X)
        return paths_to(self.trees_, leaves), self.trees_.starts.copy()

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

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
            self.__dict__.pop(name, None)

    def _validated(self, X: Any, y: Any = "no_validation", **options: Any) -> Any:
        """As `validate_data`, with `X` as a dense matrix of floats."""
        return validate_data(
            self,
            X.toarray() if sparse.issparse(X) else X,
            y,
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
            **options,
        )

    def _learn_readings(self, X: np.ndarray, categorical: Sequence[int] = ()) -> np.ndarray:
        """Choose the offsets and the fills from the training rows, and give their readings."""
        self.offsets_ = column_offsets(X)
        values = as_float32(X, self.offsets_)
        self.gaps_ = Gaps.of(values, categorical)
        return writable(self.gaps_.closed(values))

    def _readings(self, X: Any) -> np.ndarray:
        """Rows to predict, checked, as the float32 matrix that the trees split on."""
        plain = self._plain_matrix(X)
        if plain is None:
            check_is_fitted(self)
            plain = self._validated(X, reset=False, ensure_min_samples=0)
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
        values = as_float32(X, self.offsets_)
        return writable(self.gaps_.closed(values))

    def _reading_columns(self) -> np.ndarray:
        """The column of `X` behind each reading."""
        return np.array([*range(self.n_features_in_), *self.gaps_.flagged])

    def _by_column(self, gains: np.ndarray) -> np.ndarray:
        """Add up the last axis, which has an entry for each column and then for each flag, by column."""
        totals = gains[..., : self.n_features_in_].copy()
        totals[..., self.gaps_.flagged] += gains[..., self.n_features_in_ :]
        return totals

    def _how_many_readings(self, wanted: float | str | None, n_readings: int) -> int:
        """As large a share of the readings as `wanted` is of the columns, so that flags crowd none out."""
        return how_many(wanted, self.n_features_in_) * n_readings // self.n_features_in_
