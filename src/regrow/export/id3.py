"""The ID3 forest's handling of text and categories, inside the graph."""

import numpy as np
from numpy.typing import ArrayLike

from regrow.categories import spellings
from regrow.export.graph import Graph
from regrow.forests.id3.classifier import ID3ForestClassifier
from regrow.forests.id3.text import UNSEEN


def add_id3_inputs(graph: Graph, estimator: ID3ForestClassifier) -> str:
    """Declare `X` for the numeric columns and `X_text` for the text ones, and give the float64 features."""
    texts = estimator.vocabulary_.text_columns()
    numbers = [place for place in range(estimator.n_features_in_) if place not in texts]
    parts = []
    if numbers:
        dtype = np.float64 if estimator.offsets_.any() else np.float32
        parts.append(graph.cast(graph.input("X", dtype, ["rows", len(numbers)]), np.float64))
    if texts:
        words = graph.input("X_text", object, ["rows", len(texts)])
        for place, column in enumerate(texts):
            parts.append(add_codes(graph, estimator, column, _take(graph, words, [place])))
    return _take(graph, graph.op("Concat", *parts, axis=1), np.argsort(numbers + texts))


def add_codes(graph: Graph, estimator: ID3ForestClassifier, column: int, cells: str) -> str:
    """From the cells of a text column, their float64 codes."""
    return graph.look_up(cells, spellings(estimator.vocabulary_.words_of(column)), UNSEEN)


def add_id3_readings(graph: Graph, estimator: ID3ForestClassifier, values: str) -> str:
    """From the result of `add_readings`, the float32 matrix that the trees split on."""
    leveled = _with_levels(graph, estimator, values)
    columns, levels = estimator.categories_.indicators()
    if not len(columns):
        return leveled
    indicators = graph.op("Equal", _take(graph, leveled, columns), levels)
    parts = [leveled, graph.cast(indicators, np.float32)]
    reordered, starts = estimator.categories_.reordered()
    if len(reordered):
        places = graph.op("Add", graph.cast(_take(graph, leveled, reordered), np.int64), starts)
        parts.append(
            graph.op("Flatten", graph.op("Gather", estimator.categories_.fold_levels, places), axis=1)
        )
    return graph.op("Concat", *parts, axis=1)


def _with_levels(graph: Graph, estimator: ID3ForestClassifier, values: str) -> str:
    columns = estimator.categories_.categorical_columns()
    if not columns:
        return values
    levels = [
        _level(graph, _take(graph, values, [each]), estimator.categories_.values_of(each)) for each in columns
    ]
    sources = np.arange(estimator.n_features_in_ + len(estimator.gaps_.flagged))
    sources[columns] = len(sources) + np.arange(len(columns))
    return _take(graph, graph.op("Concat", values, *levels, axis=1), sources)


def _level(graph: Graph, column: str, values: np.ndarray) -> str:
    unlisted = np.isnan(values)
    level = graph.op(
        "LabelEncoder",
        column,
        domain="ai.onnx.ml",
        keys_floats=values[~unlisted].tolist(),
        values_int64s=np.flatnonzero(~unlisted).tolist(),
        default_int64=int(unlisted.argmax()),
    )
    return graph.cast(level, np.float32)


def _take(graph: Graph, matrix: str, columns: ArrayLike) -> str:
    return graph.op("Gather", matrix, np.asarray(columns, np.int64), axis=1)
