"""A fitted forest as an ONNX graph."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
import onnx
from sklearn.utils.validation import check_is_fitted

from regrow.errors import InputError
from regrow.export import batch, compact, fast
from regrow.export.graph import Graph
from regrow.export.profiles import DEFAULT, PROFILES
from regrow.forests.base import Forest, VotingForest

_ENCODINGS = {"fast": fast, "compact": compact, "batch": batch}


def to_onnx(estimator: Forest, profile: str = DEFAULT) -> onnx.ModelProto:
    """The fitted forest as an ONNX model."""
    check_is_fitted(estimator)
    graph = Graph()
    dtype = np.float64 if estimator.offsets_.any() else np.float32
    X = graph.input("X", dtype, ["rows", estimator.n_features_in_])
    add_estimator(graph, estimator, graph.cast(X, np.float64), profile)
    return graph.model()


def add_estimator(
    graph: Graph, estimator: Any, features: str, profile: str, labels: Sequence[str] | None = None
) -> None:
    """Add the forest and its outputs. `features` is float64 [rows, features]; `labels` replace `classes_`."""
    encoding = _encoding(profile)
    if not isinstance(estimator, VotingForest):
        from regrow.export.regression import add_regressor

        add_regressor(graph, estimator, features, encoding.find_leaves)
        return
    from regrow.export.novelty import add_novelty

    readings = _add_readings(graph, estimator, features)
    names = np.array(list(estimator.classes_ if labels is None else labels))
    names = names.astype({"U": object, "i": np.int64, "u": np.int64}.get(names.dtype.kind, names.dtype))
    shape = estimator.n_features_in_, len(names)
    probabilities = encoding.vote_shares(graph, estimator.trees_, estimator.votes_, readings, shape)
    label = graph.op("Gather", names, graph.op("ArgMax", probabilities, axis=1, keepdims=0))
    graph.output("label", label, names.dtype, ["rows"])
    graph.output("probabilities", probabilities, np.float32, ["rows", len(names)])
    graph.output("novelty", add_novelty(graph, estimator, readings, probabilities), np.float32, ["rows"])


def _add_readings(graph: Graph, estimator: Any, features: str) -> str:
    if "id3" in type(estimator).__module__:
        from regrow.export.id3 import add_id3_readings

        return add_id3_readings(graph, estimator, features)
    if estimator.offsets_.any():
        features = graph.op("Sub", features, estimator.offsets_)
    return graph.cast(features, np.float32)


def _encoding(profile: str) -> ModuleType:
    if profile not in PROFILES:
        raise InputError(f"There is no export profile {profile!r}: choose {' or '.join(PROFILES)}.")
    return _ENCODINGS[profile]
