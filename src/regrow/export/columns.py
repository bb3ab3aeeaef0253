"""Preprocessing inside the graph: the same steps as `regrow.preprocessing.encode`, bit for bit."""

import numpy as np

from regrow.export.graph import Graph
from regrow.preprocessing.cells import LARGEST
from regrow.preprocessing.encode import category_codes
from regrow.schemas.facts import Encoding, Steps, TextInput


def add_encoding(graph: Graph, encoding: Encoding) -> str:
    """Declare the inputs `X` and `X_text`, and give the float64 features."""
    parts = []
    if numbers := encoding.numeric_inputs:
        raw = graph.input("X", encoding.input_type, ["rows", len(numbers)])
        values = _rounded(graph, _filled(graph, raw, encoding), encoding)
        if any(each.steps for each in numbers):
            parts = [
                _stepped(graph, _column(graph, values, place), each.steps)
                for place, each in enumerate(numbers)
            ]
        else:
            parts = [values]
    if texts := encoding.text_inputs:
        raw = graph.input("X_text", object, ["rows", len(texts)])
        parts += [_text_features(graph, _column(graph, raw, place), each) for place, each in enumerate(texts)]
    features, order = (
        parts[0] if len(parts) == 1 else graph.op("Concat", *parts, axis=1),
        encoding.feature_order,
    )
    return (
        features
        if order == sorted(order)
        else graph.op("Gather", features, np.array(order, np.int64), axis=1)
    )


def text_codes(graph: Graph, column: str, codes: dict[str, int], fallback: int) -> str:
    """Look up a column of text, giving float64 codes."""
    found = graph.op(
        "LabelEncoder",
        column,
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=fallback,
    )
    return graph.cast(found, np.float64)


def _column(graph: Graph, matrix: str, place: int) -> str:
    return graph.op("Gather", matrix, np.array([place], np.int64), axis=1)


def _filled(graph: Graph, raw: str, encoding: Encoding) -> str:
    gaps = graph.op("IsNaN", raw)
    for marker in np.array(encoding.missing_markers, encoding.input_type):
        gaps = graph.op("Or", gaps, graph.op("Equal", raw, marker))
    clipped = graph.op("Clip", graph.cast(raw, np.float64), np.float64(-LARGEST), np.float64(LARGEST))
    return graph.op("Where", gaps, np.array([each.fill for each in encoding.numeric_inputs]), clipped)


def _rounded(graph: Graph, values: str, encoding: Encoding) -> str:
    wanted = np.array([each.decimals is not None for each in encoding.numeric_inputs])
    if not wanted.any():
        return values
    scales = graph.constant([10.0 ** (each.decimals or 0) for each in encoding.numeric_inputs])
    rounded = graph.op("Div", graph.op("Round", graph.op("Mul", values, scales)), scales)
    return rounded if wanted.all() else graph.op("Where", wanted, rounded, values)


def _stepped(graph: Graph, column: str, steps: Steps | None) -> str:
    if not steps:
        return column
    passed = graph.cast(graph.op("Greater", column, np.array(steps.edges)), np.float32)
    step = graph.cast(graph.op("ReduceSum", passed, np.array([1], np.int64)), np.int64)
    level = graph.op("Gather", np.array(steps.levels), step)
    far = graph.op("Greater", graph.op("Abs", graph.op("Sub", column, level)), np.float64(steps.reach))
    return graph.op("Where", far, column, level)


def _text_features(graph: Graph, column: str, text: TextInput) -> str:
    codes = text_codes(graph, column, category_codes(text.categories), text.fallback)
    if not text.one_hot:
        return codes
    return graph.cast(graph.op("Equal", codes, np.arange(len(text.categories), dtype=np.float64)), np.float64)
