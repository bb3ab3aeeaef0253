"""The relations and history stages as scikit-learn transformers."""

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from regrow.schemas.dataset import Readings
from regrow.schemas.settings import MOST_HISTORY
from regrow.stages.base import Stage, Tensors, origin
from regrow.stages.history import History
from regrow.stages.relations import DIRECTIONS, RESIDUALS, Relations

if TYPE_CHECKING:
    from regrow.export.graph import Graph

_FLOATS = [np.float64, np.float32]


class StageTransformer(TransformerMixin, BaseEstimator):
    """Gives the columns that it was given, and then its stage's features."""

    stage_: Relations | History | None

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=_FLOATS)
        if self.stage_ is None:
            return X.copy()
        sent = Readings(self._table(X), self._windows(len(X)))
        return np.hstack([X, self.stage_.transform(sent.table, sent)[self._added].to_numpy(X.dtype)])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        names = _check_feature_names_in(self, input_features)
        parts = map(origin, self._added)
        added = [f"{names[int(column)]} {detail}" if column else detail for column, detail in parts]
        return np.array([*names, *added], object)

    def add_features(self, graph: "Graph", numbers: str) -> str:
        """`transform` inside a graph, from float64 to float64."""
        stage: Stage | None = self.stage_
        if stage is None:
            return numbers
        tensors = Tensors(graph, numbers, self._columns, {})
        tensors = stage.to_onnx(replace(tensors, windows=self._add_windows(graph, numbers)))
        return tensors.take(self._columns + self._added)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _columns(self) -> list[str]:
        return list(map(str, range(self.n_features_in_)))

    @property
    def _added(self) -> list[str]:
        return self.stage_.features if self.stage_ else []

    def _table(self, X: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(X.astype(np.float64), columns=self._columns)

    def _windows(self, count: int) -> np.ndarray | None:
        return None

    def _add_windows(self, graph: "Graph", numbers: str) -> str:
        return ""


class RelationFeatures(StageTransformer):
    """Adds what is left of each column once the others have predicted it, and a direction for each class.

    Parameters
    ----------
    normal : the healthy label, from whose rows the residuals are learned. By default, from every class.
    residuals, directions : which of the two kinds of feature to add. Without `y`, there are no directions.

    Examples
    --------
    >>> import numpy as np
    >>> speed = np.random.default_rng(0).uniform(10, 20, 500)
    >>> X = np.column_stack([speed, 2 * speed + np.random.default_rng(1).normal(0, 0.1, 500)])
    >>> RelationFeatures().fit(X).transform([[15, 33]]).round().tolist()
    [[15.0, 33.0, -2.0, 3.0]]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "normal": "no_validation",
        "residuals": ["boolean"],
        "directions": ["boolean"],
    }

    def __init__(self, normal: Any = None, *, residuals: bool = True, directions: bool = True) -> None:
        self.normal = normal
        self.residuals = residuals
        self.directions = directions

    def fit(self, X: Any, y: Any = None) -> Self:
        self._validate_params()
        if y is None:
            X = validate_data(self, X, dtype=_FLOATS)
            y = np.full(len(X), self.normal or 0)
        else:
            X, y = validate_data(self, X, y, dtype=_FLOATS)
        labels, classes = np.unique(y, return_inverse=True)
        if self.normal is not None and self.normal not in labels.tolist():
            raise ValueError(f"normal={self.normal!r} is not among the labels in y.")
        healthy = None if self.normal is None else labels.tolist().index(self.normal)
        parts = (RESIDUALS,) * self.residuals + (DIRECTIONS,) * self.directions
        self.stage_ = Relations.of(self._table(X), classes, healthy, parts)
        return self


class HistoryFeatures(StageTransformer):
    """Adds each column's mean and standard deviation over the row and those just above it.

    The rows of each call must be one series, oldest first. Its first rows have shorter windows. In a mean
    or a deviation, a reading counts as no further out than 256 times its column's usual range.

    Parameters
    ----------
    rows : how many rows a window has.

    Examples
    --------
    >>> HistoryFeatures(2).fit_transform([[1.0], [3.0], [3.0]]).round(2).tolist()
    [[1.0, 1.0, 0.0], [3.0, 2.0, 1.0], [3.0, 3.0, 0.0]]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "rows": [Interval(Integral, 2, MOST_HISTORY, closed="both")]
    }

    def __init__(self, rows: int = 20) -> None:
        self.rows = rows

    def fit(self, X: Any, y: Any = None) -> Self:
        self._validate_params()
        self.stage_ = History.of(self._table(validate_data(self, X, dtype=_FLOATS)), int(self.rows))
        return self

    def _windows(self, count: int) -> np.ndarray:
        return (np.arange(count)[:, None] - [self.rows - 1, 0]).clip(0)

    def _add_windows(self, graph: "Graph", numbers: str) -> str:
        count = graph.op("Gather", graph.op("Shape", numbers), np.int64(0))
        last = graph.op(
            "Unsqueeze", graph.op("Range", np.int64(0), count, np.int64(1)), np.array([1], np.int64)
        )
        return graph.op("Max", graph.op("Sub", last, np.array([self.rows - 1, 0], np.int64)), np.int64(0))
