"""A small builder for ONNX graphs."""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import EncodeError
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from regrow.errors import InputError

Shape = Sequence[int | str | None]
Operand = str | np.ndarray | np.generic
Step = Callable[..., Sequence[str | None]]
ML = "ai.onnx.ml"
MAX_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the manifest


@contextmanager
def _within_limit() -> Iterator[None]:
    """protobuf fails, without saying why, whenever it has to encode a message that is too large."""
    try:
        yield
    except EncodeError:
        raise InputError(
            "The model is too large for an ONNX file, which holds at most 2 GiB. Use the compact profile, "
            "fewer trees (n_estimators) or larger leaves (min_samples_leaf)."
        ) from None


def tensor_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _add_attribute(node: onnx.NodeProto, name: str, value: Any) -> None:
    kind = value.dtype.kind if isinstance(value, np.ndarray) else None
    # make_attribute checks the type of every element, which would be most of a large forest's export time.
    if kind == "S":
        node.attribute.add(name=name, type="STRINGS", strings=value.tolist())
    elif kind == "i":
        node.attribute.add(name=name, type="INTS", ints=value.tolist())
    else:
        node.attribute.append(helper.make_attribute(name, value.tolist() if kind else value))


class Graph:
    """Collects operators. Values are known by name, and names depend only on the order of the calls."""

    def __init__(self, prefix: str = "v") -> None:
        # onnx's own defaults are newer than any runtime that a device has.
        self.ir_version = 8
        self.opsets = {"": 13, ML: 3}
        self.proto = onnx.GraphProto(name="regrow")
        self.made: dict[str, str] = {}  # values to use in place of the inputs with these names
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def name(self) -> str:
        return next(self._names)

    def require(self, opset: int = 0, ml: int = 0) -> None:
        """Allow operators of a later opset. Up to 17, all of opset 13 is still written the same way."""
        self.opsets.update({"": max(self.opsets[""], opset), ML: max(self.opsets[ML], ml)})

    def subgraph(self) -> "Graph":
        """A body for Loop, Scan or If, which can use this graph's values by name."""
        body = copy.copy(self)
        body.made = {}
        body.proto = onnx.GraphProto(name=self.name())
        return body

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> str:
        if name in self.made:
            return self.made[name]
        self.proto.input.append(helper.make_tensor_value_info(name, tensor_type(dtype), shape))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: Shape) -> None:
        if value != name:
            self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, tensor_type(dtype), shape))

    def rename_last(self, value: str, name: str) -> str:
        """Give the newest value its output's name, to spare a copy that onnxruntime would not drop."""
        results = self.proto.node[-1].output
        results[list(results).index(value)] = name
        return name

    @_within_limit()
    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> str:
        name = self.name()
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def op(self, operator: str, *inputs: Operand, **attributes: Any) -> str:
        """Add an operator with one output. An input is a value's name, or a numpy constant."""
        return self.op_with_outputs(1, operator, *inputs, **attributes)[0]

    @_within_limit()
    def op_with_outputs(
        self, count: int, operator: str, *inputs: Operand, domain: str = "", **attributes: Any
    ) -> list[str]:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        results = [self.name() for _ in range(count)]
        # onnxruntime 1.21 names fused operators after their parts, and then rejects the clash of empty names.
        node = self.proto.node.add(
            op_type=operator, name=results[0], input=names, output=results, domain=domain
        )
        for name, value in attributes.items():
            _add_attribute(node, name, value)
        return results

    def loop(self, trips: Operand, start: Sequence[str], step: Step) -> list[str]:
        """Repeat `step(body, trip, *state)` at most `trips` times; give the last state, then the stacks.

        `step` returns whether to go on (None for always), the next state, and any values to stack.
        """
        body = self.subgraph()
        trip, going = body.input(body.name(), np.int64, []), body.input(body.name(), bool, [])
        state = [body.name() for _ in start]
        body.proto.input.extend(onnx.ValueInfoProto(name=name) for name in state)
        go_on, *values = step(body, trip, *state)
        results = [body.op("Identity", value or going) for value in (go_on, *values)]
        body.proto.output.extend(onnx.ValueInfoProto(name=name) for name in results)
        return self.op_with_outputs(len(values), "Loop", trips, np.True_, *start, body=body.proto)

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.op("Cast", value, to=tensor_type(dtype))

    def look_up(self, text: str, codes: dict[str, int], fallback: int) -> str:
        """The code of each cell of text, as float64."""
        keys, values = list(codes), list(codes.values())
        found = self.op(
            "LabelEncoder", text, domain=ML, keys_strings=keys, values_int64s=values, default_int64=fallback
        )
        return self.cast(found, np.float64)

    @_within_limit()
    def model(self) -> onnx.ModelProto:
        if self.proto.ByteSize() > MAX_BYTES:
            raise EncodeError
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        ir_version = max(self.ir_version, helper.find_min_ir_version_for(opsets))
        return helper.make_model(
            self.proto, ir_version=ir_version, opset_imports=opsets, producer_name="regrow"
        )
