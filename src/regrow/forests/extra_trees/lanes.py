"""Eight numbers handled as one value inside a kernel, so that eight candidate splits cost as much as one.

numba does not vectorise such short loops by itself. LLVM lowers these to whatever the processor offers.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8

_INDEX = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(_INDEX, WIDTH)
# Unrelated odd numbers: multiplying by each turns one random word into another.
_SCRAMBLERS = [0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F, 0x165667B1, 0xCC9E2D51, 0x1B873593, 0x7FEB352D]


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


floats = Lanes(types.float32)


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, WIDTH), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INDEX(lane))
    return vector


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Where the lanes at `args[0][args[1]]` begin."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    first = builder.gep(array.data, [context.cast(builder, args[1], signature.args[1], types.intp)])
    return builder.bitcast(first, context.get_value_type(Lanes(signature.args[0].dtype)).as_pointer())


@intrinsic
def spread(_typing: Any, number: Any) -> Any:
    """The same number in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _vector(builder, [context.cast(builder, args[0], number, types.float32)] * WIDTH)

    return floats(number), build


@intrinsic
def load(_typing: Any, array: Any, first: Any) -> Any:
    """`array[first : first + WIDTH]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, args), align=4, typ=kind)

    return Lanes(array.dtype)(array, first), build


@intrinsic
def store(_typing: Any, array: Any, first: Any, values: Any) -> Any:
    """`array[first : first + WIDTH] = values`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, first, values), build


@intrinsic
def gather(_typing: Any, matrix: Any, row: Any, columns: Any) -> Any:
    """`matrix[row, columns]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(matrix)(context, builder, args[0])
        width = cgutils.unpack_tuple(builder, array.shape)[1]
        start = builder.gep(array.data, [builder.mul(context.cast(builder, args[1], row, types.intp), width)])
        offsets = [builder.extract_element(args[2], _INDEX(lane)) for lane in range(WIDTH)]
        return _vector(builder, [builder.load(builder.gep(start, [offset])) for offset in offsets])

    return floats(matrix, row, columns), build


@intrinsic
def if_above(_typing: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(value > limit, then, otherwise)`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[2], args[3])

    return floats(floats, floats, floats, floats), build


@intrinsic
def fractions(_typing: Any, bits: Any) -> Any:
    """A number on [0, 1) in each lane, from 64 random bits."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = [builder.trunc(half, _INDEX) for half in (args[0], builder.lshr(args[0], args[0].type(32)))]
        words = builder.mul(_vector(builder, halves * (WIDTH // 2)), _INTEGERS(_SCRAMBLERS))
        top = builder.sitofp(builder.lshr(words, _INTEGERS([8] * WIDTH)), _FLOATS)
        return builder.fmul(top, _FLOATS([2.0**-24] * WIDTH))

    return floats(types.uint64), build


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _typing: lambda a, b: floats if a == b == floats else None)
    lower_builtin(operation, Lanes, Lanes)(lambda _c, builder, _s, args: getattr(builder, instruction)(*args))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
