"""A vector of LANES floats for kernels, so that as many frames are computed side by side.

Arithmetic never mixes lanes, so a frame's result does not depend on its lane. Nothing here checks
bounds.
Numba's cache does not notice edits to this file: delete __pycache__ after changing it.
"""

# mypy: allow-subclassing-any, allow-untyped-decorators

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

# Numba's cache is kept apart for each such list of processor features.
*_, _PROCESSOR = cpu_target.target_context.codegen().magic_tuple()
LANES = 16 if "+avx512f" in _PROCESSOR else 8

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_lanes = LanesType()


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    start = builder.mul(args[1], args[1].type(LANES))
    address = _address(context, builder, signature.args[0], args[0], start)
    return builder.bitcast(address, _FLOATS.as_pointer())


def _pack(builder: Any, values: list[Any]) -> Any:
    vector = _FLOATS(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Row `row` of a contiguous float32 array read as (rows, LANES)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row(context, builder, signature, args), align=4)

    return _lanes(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def gather(typing: Any, array: Any, start: Any, step: Any) -> Any:
    """array[start], array[start + step], ... of a contiguous float32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _address(context, builder, signature.args[0], args[0], args[1])
        offsets = [builder.mul(args[2], args[2].type(lane)) for lane in range(LANES)]
        return _pack(builder, [builder.load(builder.gep(first, [offset])) for offset in offsets])

    return _lanes(array, types.intp, types.intp), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pack(builder, [args[0]] * LANES)

    return _lanes(types.float32), emit


@intrinsic
def split_exponent(typing: Any, value: Any) -> Any:
    """(m, e) with value = m * 2**e and sqrt(1/2) <= m < sqrt(2), for normal positive values."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits, shift = builder.bitcast(args[0], _INTEGERS), _INTEGERS([_MANTISSA_BITS] * LANES)
        exponent = builder.ashr(builder.sub(bits, _INTEGERS([_SQRT_HALF_BITS] * LANES)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOATS)
        parts = [mantissa, builder.sitofp(exponent, _FLOATS)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_lanes, 2)(_lanes), emit


def _call(builder: Any, name: str, args: Any) -> Any:
    kind, name = ir.FunctionType(_FLOATS, [_FLOATS] * len(args)), f"llvm.{name}.v{LANES}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend, in one instruction where the processor has it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "fmuladd", args)

    return _lanes(_lanes, _lanes, _lanes), emit


@intrinsic
def larger(typing: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return _lanes(_lanes, _lanes), emit


@intrinsic
def root(typing: Any, value: Any) -> Any:
    """The square root."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "sqrt", args)

    return _lanes(_lanes), emit


@intrinsic
def delay(typing: Any, value: Any, first: Any) -> Any:
    """Each lane's left neighbour, and `first` in the lane that has none."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = _INTEGERS([LANES, *range(LANES - 1)])
        return builder.shuffle_vector(args[0], _pack(builder, [args[1]]), order)

    return _lanes(_lanes, types.float32), emit


def _define_operator(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args)

        return _lanes(_lanes, _lanes), emit

    @overload(symbol)
    def select(left: Any, right: Any) -> Any:
        def call(left: Any, right: Any) -> Any:
            return apply(left, right)

        return call if left == right == _lanes else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
