"""The estimators in scikit-learn's pipelines and wrappers, for skl2onnx, whose objects carry no types.

Importing skl2onnx calls `register`, so this module must not import it before it has loaded itself.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, version_converter
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from regrow.errors import InputError
from regrow.export.convert import add_estimator, is_id3, label_array
from regrow.export.graph import ML, Graph
from regrow.export.id3 import add_codes
from regrow.export.profiles import DEFAULT, profiles_for
from regrow.forests.base import Forest

# A Pipeline hands `zipmap` to its classifier whether or not the user gave it. Outputs stay plain tensors.
# skl2onnx refuses the opset of the lean profile.
_OPTIONS = {"profile": profiles_for("1.16"), "zipmap": [True, False]}


def register(kind: type) -> None:
    from skl2onnx import update_registered_converter

    alias = f"{kind.__module__}.{kind.__qualname__}"

    def parse(scope: Any, model: Any, inputs: list, custom_parsers: Any = None) -> list:
        check_is_fitted(model)
        is_member = _is_inside_a_wrapper(scope)
        outputs = _output_types(model, inputs, is_member)
        if is_member and is_classifier(
            model
        ):  # or else skl2onnx casts text labels, which it drops, to numbers
            outputs[0] = "label", _tensor(np.int64)
        operator = scope.declare_local_operator(alias, model)
        operator.inputs = inputs
        operator.outputs.extend([scope.declare_local_variable(*each) for each in outputs])
        return operator.outputs

    update_registered_converter(kind, alias, _set_types, _convert, parser=parse, options=_OPTIONS)


def _is_inside_a_wrapper(scope: Any) -> bool:
    """An outermost Pipeline is taken apart into its steps. Only one inside a wrapper becomes an operator."""
    return any(isinstance(each.raw_operator, Pipeline) for each in scope.operators.values())


def _is_member(operator: Any) -> bool:
    """Whether a wrapper has declared the forest's outputs: those of scikit-learn's own, and so fewer."""
    return isinstance(operator.raw_operator, Forest) and len(operator.outputs) < 3


def _set_types(operator: Any) -> None:
    types = _output_types(operator.raw_operator, operator.inputs, _is_member(operator))
    for output, (_, kind) in zip(operator.outputs, types, strict=True):
        output.type = kind


def _convert(scope: Any, operator: Any, container: Any) -> None:
    estimator = operator.raw_operator
    graph = Graph(prefix=scope.get_unique_variable_name("regrow") + "_")
    _check_width(estimator, operator.inputs)
    for each in operator.inputs:
        graph.proto.input.append(helper.make_value_info(each.onnx_name, each.type.to_onnx_type()))
    if isinstance(estimator, Forest):
        profile = container.get_options(estimator, {"profile": DEFAULT})["profile"]
        results = _answers(graph, estimator, operator.inputs, profile, _is_member(operator))
    else:
        results = _transformed(graph, estimator, operator.inputs)
    del graph.proto.output[:]
    for result, variable in zip(results, operator.outputs, strict=True):
        graph.output(variable.onnx_name, result, np.float32, [])
        graph.proto.output[-1].type.CopyFrom(variable.type.to_onnx_type())
    _hand_over(graph, container)


def _answers(graph: Graph, forest: Any, inputs: list, profile: str, is_member: bool) -> list[str]:
    add_estimator(graph, forest, _features(graph, forest, inputs), profile, novelty=not is_member)
    renamed = {each.name: graph.name() for each in graph.proto.output}  # a wrapper holds several forests
    for node in graph.proto.node:
        for values in (node.input, node.output):
            values[:] = [renamed.get(name, name) for name in values]
    results = list(renamed.values())
    if not is_member:
        return results
    if is_classifier(forest):
        return [results[0], graph.cast(results[1], _float_type(inputs))]
    return [graph.cast(graph.op("Unsqueeze", results[0], np.array([1])), _float_type(inputs))]


def _output_types(estimator: Any, inputs: list, is_member: bool) -> list[tuple[str, Any]]:
    if hasattr(estimator, "add_features"):
        return [("features", _tensor(_float_type(inputs), len(estimator.get_feature_names_out())))]
    if not isinstance(estimator, Forest):
        return [
            ("selected", type(each.type)([None, len(kept)])) for each, kept in _selected(estimator, inputs)
        ]
    if not is_classifier(estimator):
        if is_member:
            return [("prediction", _tensor(_float_type(inputs), 1))]
        return [(name, _tensor(np.float64)) for name in ("prediction", "lower", "upper")]
    labels = label_array(estimator.classes_)
    label = "label", _tensor(labels.dtype)
    if is_member:
        return [label, ("probabilities", _tensor(_float_type(inputs), len(labels)))]
    return [label, ("probabilities", _tensor(np.float32, len(labels))), ("novelty", _tensor(np.float32))]


def _tensor(dtype: Any, *width: int) -> Any:
    """skl2onnx's type for any number of rows."""
    from skl2onnx.common.data_types import guess_data_type

    [(_, kind)] = guess_data_type(np.empty(1, dtype))
    return type(kind)([None, *width])


def _widths(estimator: Any, inputs: list) -> list[int]:
    """A step is given one matrix, or one input for each column of a DataFrame."""
    return [estimator.n_features_in_] if len(inputs) == 1 else [each.type.shape[1] for each in inputs]


def _check_width(estimator: Any, inputs: list) -> None:
    widths = [(each.type.shape or [None])[-1] for each in inputs]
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
    is_double = any(
        each.type.to_onnx_type().tensor_type.elem_type != onnx.TensorProto.FLOAT for each in inputs
    )
    return np.float64 if is_double else np.float32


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


def _hand_over(graph: Graph, container: Any) -> None:
    """Add the graph's operators to skl2onnx's, in its opset."""
    opset = container.target_opset_onnx
    if opset < graph.opsets[""]:
        raise InputError(f"This forest needs target_opset={graph.opsets['']} or later, not {opset}.")
    if all(node.domain != ML for node in graph.proto.node):  # skl2onnx does not see the opsets inside loops
        graph.op("Binarizer", np.zeros(1, np.float32), domain=ML)
    proto = version_converter.convert_version(graph.model(), opset).graph
    # skl2onnx merges equal initializers, and does not tell the bodies of loops. It leaves constants alone.
    constants = [helper.make_node("Constant", [], [each.name], value=each) for each in proto.initializer]
    for node in (*constants, *_with_loops_in_order(graph, proto)):
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_domain=node.domain,
            op_version=graph.opsets[node.domain] if node.domain else opset,
            name=graph.name(),
            **{each.name: helper.get_attribute_value(each) for each in node.attribute},
        )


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
