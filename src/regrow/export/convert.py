"""A fitted forest as an ONNX graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from regrow.errors import InputError
from regrow.export.encodings import encoding
from regrow.export.graph import Graph
from regrow.export.layout import Voters
from regrow.export.novelty import add_novelty
from regrow.export.profiles import DEFAULT
from regrow.export.readings import add_readings
from regrow.forests.base import Forest

_LABEL_TYPES = {"U": object, "i": np.int64, "u": np.int64}


class _Readings(NamedTuple):
    """The float32 matrix that the trees split on."""

    name: str
    width: int


def to_onnx(estimator: Forest, profile: str = DEFAULT, *, novelty: bool = True) -> onnx.ModelProto:
    """The fitted forest as an ONNX model. `profile` names one of `regrow.export.profiles.PROFILES`.

    With `novelty=False` a classifier has no novelty output, which makes it quicker.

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

        features = add_id3_inputs(graph, estimator)
    elif is_classifier(estimator):
        features = _add_input(graph, estimator)
    else:
        features = graph.cast(_add_input(graph, estimator), np.float64)
    add_estimator(graph, estimator, features, profile, novelty)
    return graph.model()


def add_estimator(graph: Graph, estimator: Any, features: str, profile: str, novelty: bool = True) -> None:
    """Add the forest and its outputs. `features` is float64, or float32 for a classifier with no offsets."""
    if is_classifier(estimator):
        readings = _add_readings(graph, estimator, features)
        shares = _add_vote(graph, estimator, readings, profile)
        if novelty:
            _add_novelty(graph, estimator, readings, shares)
    else:
        from regrow.export.regression import add_regressor

        add_regressor(graph, estimator, features, encoding(profile).find_leaves)


def add_classifier(graph: Graph, estimator: Any, features: str, profile: str) -> tuple[str, str]:
    """The forest without its outputs. Gives the vote shares and the novelty."""
    readings = _add_readings(graph, estimator, features)
    shares = _add_shares(graph, estimator, readings, profile)
    return shares, add_novelty(graph, estimator, readings.name, shares)


def is_id3(estimator: Forest) -> bool:
    return hasattr(estimator, "vocabulary_")


def label_array(labels: Sequence[Any]) -> np.ndarray:
    """Labels in a type that ONNX has."""
    names = np.array(list(labels))
    return names.astype(_LABEL_TYPES.get(names.dtype.kind, names.dtype))


def _add_input(graph: Graph, estimator: Forest) -> str:
    dtype = np.float64 if estimator.offsets_.any() else np.float32
    return graph.input("X", dtype, ["rows", estimator.n_features_in_])


def _add_readings(graph: Graph, estimator: Any, features: str) -> _Readings:
    readings = add_readings(graph, estimator, features)
    if is_id3(estimator):
        from regrow.export.id3 import add_id3_readings

        readings = add_id3_readings(graph, estimator, readings)
    return _Readings(readings, len(estimator._reading_columns()))


def _add_vote(graph: Graph, estimator: Any, readings: _Readings, profile: str) -> str:
    """Add the outputs `label` and `probabilities`, and give the latter."""
    names = label_array(estimator.classes_)
    shares = graph.rename_last(_add_shares(graph, estimator, readings, profile), "probabilities")
    label = graph.op("ArgMax", shares, axis=1, keepdims=0)
    if names.dtype != np.int64 or (names != np.arange(len(names))).any():
        label = graph.op("Gather", names, label)
    graph.output("label", label, names.dtype, ["rows"])
    graph.output("probabilities", shares, np.float32, ["rows", len(names)])
    return shares


def _add_shares(graph: Graph, estimator: Any, readings: _Readings, profile: str) -> str:
    voters = Voters(
        estimator.trees_, estimator.votes_, _leaf_rows(estimator), readings.width, len(estimator.classes_)
    )
    return encoding(profile).vote_shares(graph, voters, readings.name)


def _leaf_rows(estimator: Any) -> np.ndarray:
    """The training rows of each leaf, where the forest counts them; otherwise one for every leaf."""
    votes = estimator.votes_
    return np.add.reduceat(
        getattr(estimator, "leaf_counts_", votes.weights), votes.starts[:-1], dtype=np.float64
    )


def _add_novelty(graph: Graph, estimator: Any, readings: _Readings, shares: str) -> None:
    graph.output("novelty", add_novelty(graph, estimator, readings.name, shares), np.float32, ["rows"])
