"""A small builder for ONNX graphs."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

Shape = Sequence[int | str | None]


def tensor_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Collects operators. Values are known by name, and names depend only on the order of the calls."""

    def __init__(self) -> None:
        # onnx's own defaults are newer than any runtime that a device has.
        self.ir_version = 7
        self.opsets = {"": 13, "ai.onnx.ml": 2}
        self.proto = onnx.GraphProto(name="regrow")
        self._numbers = itertools.count()

    def name(self) -> str:
        return f"v{next(self._numbers)}"

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> str:
        self.proto.input.append(helper.make_tensor_value_info(name, tensor_type(dtype), shape))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: Shape) -> None:
        self.proto.node.append(helper.make_node("Identity", [value], [name]))
        self.proto.output.append(helper.make_tensor_value_info(name, tensor_type(dtype), shape))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> str:
        name = self.name()
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def op(
        self, operator: str, *inputs: str | np.ndarray | np.generic, domain: str = "", **attributes: Any
    ) -> str:
        """Add an operator with one output. An input is a value's name, or a numpy constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        result = self.name()
        self.proto.node.append(helper.make_node(operator, names, [result], domain=domain, **attributes))
        return result

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.op("Cast", value, to=tensor_type(dtype))

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        return helper.make_model(
            self.proto, ir_version=self.ir_version, opset_imports=opsets, producer_name="regrow"
        )
