"""A fitted forest as an ONNX graph."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
import onnx
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from regrow.errors import InputError
from regrow.export import batch, compact, fast
from regrow.export.graph import Graph
from regrow.export.novelty import add_novelty
from regrow.export.profiles import DEFAULT, PROFILES
from regrow.forests.base import Forest

_ENCODINGS = {"fast": fast, "compact": compact, "batch": batch}
_LABEL_TYPES = {"U": object, "i": np.int64, "u": np.int64}


def to_onnx(estimator: Forest, profile: str = DEFAULT) -> onnx.ModelProto:
    """The fitted forest as an ONNX model. `profile` is "fast", "compact" or "batch".

    >>> from regrow import IncrementalExtraTreesClassifier
    >>> forest = IncrementalExtraTreesClassifier(n_estimators=5).fit([[0.0], [1.0]], ["ok", "leak"])
    >>> [output.name for output in to_onnx(forest).graph.output]
    ['label', 'probabilities', 'novelty']
    """
    if not isinstance(estimator, Forest):
        raise InputError(
            f"to_onnx takes one of regrow's forests, not a {type(estimator).__name__}: "
            "convert a Pipeline with skl2onnx.to_onnx."
        )
    check_is_fitted(estimator)
    graph = Graph()
    if is_id3(estimator):
        from regrow.export.id3 import add_id3_inputs

        add_estimator(graph, estimator, add_id3_inputs(graph, estimator), profile)
        return graph.model()
    wide = estimator.offsets_.any()
    X = graph.input("X", np.float64 if wide else np.float32, ["rows", estimator.n_features_in_])
    if is_classifier(estimator) and not wide:
        _add_classifier(graph, estimator, X, estimator.n_features_in_, profile, None)
    else:
        add_estimator(graph, estimator, graph.cast(X, np.float64), profile)
    return graph.model()


def add_estimator(
    graph: Graph, estimator: Any, features: str, profile: str, labels: Sequence[str] | None = None
) -> None:
    """Add the forest and its outputs. `features` is float64 [rows, features]; `labels` replace `classes_`."""
    if is_classifier(estimator):
        _add_classifier(graph, estimator, *_add_readings(graph, estimator, features), profile, labels)
    else:
        from regrow.export.regression import add_regressor

        add_regressor(graph, estimator, features, _encoding(profile).find_leaves)


def is_id3(estimator: Forest) -> bool:
    return hasattr(estimator, "vocabulary_")


def label_array(labels: Sequence[Any]) -> np.ndarray:
    """Labels in a type that ONNX has."""
    names = np.array(list(labels))
    return names.astype(_LABEL_TYPES.get(names.dtype.kind, names.dtype))


def _add_classifier(
    graph: Graph, estimator: Any, readings: str, width: int, profile: str, labels: Sequence[str] | None
) -> None:
    names = label_array(estimator.classes_ if labels is None else labels)
    shape = width, len(estimator.classes_)
    shares = _encoding(profile).vote_shares(graph, estimator.trees_, estimator.votes_, readings, shape)
    shares = graph.rename_last(shares, "probabilities")
    label = graph.op("ArgMax", shares, axis=1, keepdims=0)
    if names.dtype != np.int64 or (names != np.arange(len(names))).any():
        label = graph.op("Gather", names, label)
    graph.output("label", label, names.dtype, ["rows"])
    graph.output("probabilities", shares, np.float32, ["rows", len(names)])
    graph.output("novelty", add_novelty(graph, estimator, readings, shares), np.float32, ["rows"])


def _add_readings(graph: Graph, estimator: Any, features: str) -> tuple[str, int]:
    """The float32 matrix that the trees split on, and its width."""
    if is_id3(estimator):
        from regrow.export.id3 import add_id3_readings

        indicated, _ = estimator.categories_.indicators()
        return add_id3_readings(graph, estimator, features), estimator.n_features_in_ + len(indicated)
    if estimator.offsets_.any():
        features = graph.op("Sub", features, estimator.offsets_)
    return graph.cast(features, np.float32), estimator.n_features_in_


def _encoding(profile: str) -> ModuleType:
    if profile not in PROFILES:
        raise InputError(f"There is no export profile {profile!r}: choose one of {', '.join(PROFILES)}.")
    return _ENCODINGS[profile]
