"""Sixteen floats as one value inside numba kernels.

Sparse-by-dense products spend their time in `acc += scale * row`. LLVM leaves so short a loop scalar, which is
several times slower than the vector instructions that these functions ask for on any processor.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, _VECTOR)


_vector = _Vector()


def zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, so that no row of WIDTH straddles two."""
    spare = np.zeros(math.prod(shape) + WIDTH, np.float32)
    return spare[-spare.ctypes.data // 4 % WIDTH :][: math.prod(shape)].reshape(shape)


def _is_rows(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.ndim == 2 and array.layout == "C")


def _row_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row], source_etype=_VECTOR)


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a float32 array that is WIDTH wide."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, args), align=4, typ=_VECTOR)

    return (_vector(array, row), generate) if _is_rows(array) else None


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _row_pointer(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return (types.void(array, row, _vector), generate) if _is_rows(array) else None


def _in_every_lane(builder: Any, number: Any) -> Any:
    lanes = cgutils.get_null_value(_VECTOR)
    for lane in range(WIDTH):
        lanes = builder.insert_element(lanes, number, ir.IntType(32)(lane))
    return lanes


def _add_product(builder: Any, total: Any, first: Any, second: Any) -> Any:
    return builder.fadd(total, builder.fmul(first, second, flags=["contract"]), flags=["contract"])


@intrinsic
def zero_vector(_: Any) -> Any:
    return _vector(), lambda *_: cgutils.get_null_value(_VECTOR)


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, value: Any) -> Any:
    """total + scale * value"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _add_product(builder, args[0], _in_every_lane(builder, args[1]), args[2])

    return _vector(_vector, types.float32, _vector), generate


@intrinsic
def add_squared_distance(_: Any, total: Any, origin: Any, value: Any) -> Any:
    """total + (value - origin) ** 2"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        difference = builder.fsub(args[2], _in_every_lane(builder, args[1]))
        return _add_product(builder, args[0], difference, difference)

    return _vector(_vector, types.float32, _vector), generate


@intrinsic
def below(_: Any, value: Any, limit: Any) -> Any:
    """A bit for each lane that is under the limit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.fcmp_ordered("<", args[0], _in_every_lane(builder, args[1]))
        return builder.zext(builder.bitcast(bits, ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(_vector, types.float32), generate


@intrinsic
def first_lane(_: Any, bits: Any) -> Any:
    """The lowest lane among those that `below` marked."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing the WIDTH values around one into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address, whole = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, whole, whole, whole])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), [address, *map(whole, (0, 3, 1))]
        )
        return context.get_dummy_value()

    return types.void(array, types.int64), generate
