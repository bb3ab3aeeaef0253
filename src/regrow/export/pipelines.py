"""The estimators as steps of a scikit-learn Pipeline, for skl2onnx. Its objects carry no type information."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, version_converter
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import FloatTensorType, _guess_numpy_type
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from regrow.errors import InputError
from regrow.export.convert import add_estimator, is_id3, label_array
from regrow.export.graph import ML, Graph
from regrow.export.id3 import add_codes
from regrow.export.profiles import DEFAULT, PROFILES
from regrow.forests.base import Forest

# A Pipeline hands `zipmap` to its classifier whether or not the user gave it. Outputs stay plain tensors.
_OPTIONS = {"profile": list(PROFILES), "zipmap": [True, False]}


def parser_for(estimator: Any) -> Callable:
    _register(type(estimator))  # skl2onnx accepts options only for registered types
    return partial(_declare_outputs, estimator)


def keep_shapes(operator: Any) -> None:
    """Outputs are declared with their shapes."""


def convert(scope: Any, operator: Any, container: Any) -> None:
    estimator = operator.raw_operator
    graph = Graph(prefix=scope.get_unique_variable_name("regrow") + "_")
    _check_width(estimator, operator.inputs)
    for each in operator.inputs:
        graph.proto.input.append(helper.make_value_info(each.onnx_name, each.type.to_onnx_type()))
    if isinstance(estimator, Forest):
        profile = container.get_options(estimator, {"profile": DEFAULT})["profile"]
        add_estimator(graph, estimator, _features(graph, estimator, operator.inputs), profile)
    else:
        for result in _transformed(graph, estimator, operator.inputs):
            graph.output(graph.name(), result, np.float32, [])
        for output, variable in zip(graph.proto.output, operator.outputs, strict=True):
            output.type.CopyFrom(variable.type.to_onnx_type())
    _hand_over(graph, [each.onnx_name for each in operator.outputs], container)


def _register(kind: type) -> None:
    def parse(scope: Any, model: Any, inputs: list, custom_parsers: Any = None) -> list:
        operator = scope.declare_local_operator(alias, model)
        operator.inputs = inputs
        operator.outputs.extend(_declare_outputs(model, scope, inputs))
        return operator.outputs

    alias = f"Regrow{kind.__name__}"
    update_registered_converter(kind, alias, keep_shapes, convert, parser=parse, options=_OPTIONS)


def _declare_outputs(estimator: Any, scope: Any, inputs: list) -> list:
    check_is_fitted(estimator)
    if hasattr(estimator, "add_features"):
        kind = _guess_numpy_type(_float_type(inputs), [None, len(estimator.get_feature_names_out())])
        return [scope.declare_local_variable("features", kind)]
    if not isinstance(estimator, Forest):
        return [
            scope.declare_local_variable("selected", type(each.type)([None, len(columns)]))
            for each, columns in _selected(estimator, inputs)
        ]
    outputs: dict[str, tuple[Any, list]] = dict.fromkeys(
        ("prediction", "lower", "upper"), (np.float64, [None])
    )
    if is_classifier(estimator):
        labels = label_array(estimator.classes_)
        outputs = {
            "label": (labels.dtype, [None]),
            "probabilities": (np.float32, [None, len(labels)]),
            "novelty": (np.float32, [None]),
        }
    return [scope.declare_local_variable(name, _guess_numpy_type(*kind)) for name, kind in outputs.items()]


def _widths(estimator: Any, inputs: list) -> list[int]:
    """A step is given one matrix, or one input for each column of a DataFrame."""
    return [estimator.n_features_in_] if len(inputs) == 1 else [each.type.shape[1] for each in inputs]


def _check_width(estimator: Any, inputs: list) -> None:
    widths = [each.type.shape[-1] for each in inputs]
    if None not in widths and sum(widths) != estimator.n_features_in_:
        raise InputError(
            f"{type(estimator).__name__} was fitted on {estimator.n_features_in_} columns, "
            f"but is given {sum(widths)}: convert with rows like the training rows."
        )


def _transformed(graph: Graph, transformer: Any, inputs: list) -> list[str]:
    if hasattr(transformer, "add_features"):
        features = transformer.add_features(graph, _features(graph, transformer, inputs))
        return [graph.cast(features, _float_type(inputs))]
    return [
        graph.op("Gather", each.onnx_name, columns, axis=1)
        for each, columns in _selected(transformer, inputs)
    ]


def _float_type(inputs: list) -> type:
    return np.float32 if all(isinstance(each.type, FloatTensorType) for each in inputs) else np.float64


def _selected(selector: Any, inputs: list) -> Iterator[tuple[Any, np.ndarray]]:
    """The inputs that keep any columns, with those columns."""
    masks = np.split(selector.get_support(), np.cumsum(_widths(selector, inputs))[:-1])
    return ((each, np.flatnonzero(mask)) for each, mask in zip(inputs, masks, strict=True) if mask.any())


def _features(graph: Graph, estimator: Any, inputs: list) -> str:
    """All inputs as one float64 matrix, with codes for the ID3 forest's text."""
    texts = estimator.vocabulary_.text_columns() if is_id3(estimator) else []
    parts, first = [], 0
    for each, width in zip(inputs, _widths(estimator, inputs), strict=True):
        columns = range(first, first := first + width)
        if not set(columns) & set(texts):
            parts.append(graph.cast(each.onnx_name, np.float64))
            continue
        for place, column in enumerate(columns):
            cells = graph.op("Gather", each.onnx_name, np.array([place]), axis=1)
            is_text = column in texts
            parts.append(
                add_codes(graph, estimator, column, cells) if is_text else graph.cast(cells, np.float64)
            )
    return graph.op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]


def _hand_over(graph: Graph, outputs: list[str], container: Any) -> None:
    """Add the graph's operators to skl2onnx's, in its opset."""
    opset = container.target_opset_onnx
    if opset < graph.opsets[""]:
        raise InputError(f"This forest needs target_opset={graph.opsets['']} or later, not {opset}.")
    names = dict(zip((output.name for output in graph.proto.output), outputs, strict=True))
    proto = version_converter.convert_version(graph.model(), opset).graph
    container.initializers.extend(proto.initializer)
    container.node_domain_version_pair_sets |= {("", opset), (ML, graph.opsets[ML])}
    for node in _with_loops_in_order(graph, proto):
        node.name = graph.name()
        for values in (node.input, node.output):
            values[:] = [names.get(name, name) for name in values]
        container.nodes.append(node)


def _with_loops_in_order(graph: Graph, proto: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """skl2onnx sorts operators by their inputs alone, so make a Loop's condition need what its body uses."""
    made = [each.name for each in proto.input]
    for node in proto.node:
        for name in sorted(set(made) & set(_used_inside(node))):
            size, always, condition = graph.name(), graph.name(), graph.name()
            yield helper.make_node("Size", [name], [size])
            yield helper.make_node("Equal", [size, size], [always])
            yield helper.make_node("And", [node.input[1], always], [condition])
            node.input[1] = condition
        made += node.output
        yield node


def _used_inside(node: onnx.NodeProto) -> Iterator[str]:
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from inner.input
            yield from _used_inside(inner)
