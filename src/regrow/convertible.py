"""The methods by which skl2onnx finds a converter. Nothing is imported until it calls one."""

import importlib
from collections.abc import Callable
from types import ModuleType


def _pipelines() -> ModuleType:
    return importlib.import_module("regrow.export.pipelines")


class Convertible:
    """An estimator that skl2onnx converts without having been told of it."""

    def onnx_parser(self) -> Callable:
        return _pipelines().parser_for(self)

    def onnx_shape_calculator(self) -> Callable:
        return _pipelines().keep_shapes

    def onnx_converter(self) -> Callable:
        return _pipelines().convert
