"""A short row of floats that stays in registers, which Numba does not arrange by itself.

`Lanes` is LLVM's vector type, which LLVM splits to suit AVX2, AVX-512 or NEON alike. It takes
`+`, `-`, `*` and `/`. A matrix that is loaded from or stored to must have adjacent columns.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
LINE = 16  # The floats in a cache line.


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes{count}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_FLOAT, lanes.count))


def _address(context: Any, builder: Any, kind: Any, place: Any, pointee: Any) -> Any:
    matrix, (row, column) = context.make_array(kind)(context, builder, place[0]), place[1:3]
    row_bytes = builder.mul(row, builder.extract_value(matrix.strides, 0))
    first = builder.gep(builder.bitcast(matrix.data, cgutils.voidptr_t), [row_bytes])
    cell = builder.gep(builder.bitcast(first, _FLOAT.as_pointer()), [column])
    return builder.bitcast(cell, pointee.as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """`matrix[row, column : column + count]`, for a constant `count`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(_FLOAT, count.literal_value)
        return builder.load(_address(context, builder, matrix, values, vector), align=4)

    return Lanes(count.literal_value)(matrix, types.intp, types.intp, count), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, matrix, values, values[3].type)
        builder.store(values[3], address, align=4)

    return types.void(matrix, types.intp, types.intp, lanes), emit


@intrinsic(prefer_literal=True)
def load_some(_: Any, matrix: Any, row: Any, column: Any, count: Any, present: Any) -> Any:
    """`load`, with zeros in the lanes from `present` on, whose memory is not touched."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(_FLOAT, count.literal_value)
        address, mask = (
            _address(context, builder, matrix, values, vector),
            _mask(builder, vector, values[4]),
        )
        return _call(
            builder,
            f"masked.load.v{vector.count}f32.p0",
            vector,
            address,
            _INT(4),
            mask,
            vector(None),
        )

    return Lanes(count.literal_value)(matrix, types.intp, types.intp, count, types.int32), emit


@intrinsic
def store_some(_: Any, matrix: Any, row: Any, column: Any, lanes: Any, present: Any) -> Any:
    """`store` for the lanes below `present`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector, present = values[3:]
        address = _address(context, builder, matrix, values, vector.type)
        with builder.if_else(builder.icmp_signed("<", present, _INT(lanes.count))) as (some, every):
            with some:  # Slow on some processors.
                name, mask = (
                    f"masked.store.v{lanes.count}f32.p0",
                    _mask(builder, vector.type, present),
                )
                _call(builder, name, ir.VoidType(), vector, address, _INT(4), mask)
            with every:
                builder.store(vector, address, align=4)

    return types.void(matrix, types.intp, types.intp, lanes, types.int32), emit


@intrinsic(prefer_literal=True)
def spread(_: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """`count` copies of `matrix[row, column]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = builder.load(_address(context, builder, matrix, values, _FLOAT))
        return _repeated(builder, number, count.literal_value)

    return Lanes(count.literal_value)(matrix, types.intp, types.intp, count), emit


@intrinsic
def at_least(_: Any, floor: Any, lanes: Any) -> Any:
    """A maximum in one instruction, for a `floor` that is no NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return lanes(lanes, lanes), emit


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to fetch the cache line of `matrix[row, column]`. No address can make it fail."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, matrix, values, ir.IntType(8))
        to_read, into_every_level, as_data = _INT(0), _INT(3), _INT(1)
        _call(builder, "prefetch.p0", ir.VoidType(), address, to_read, into_every_level, as_data)

    return types.void(matrix, types.intp, types.intp), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, number: Any, count: Any) -> Any:
    """`count` copies of the number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeated(builder, values[0], count.literal_value)

    return Lanes(count.literal_value)(types.float32, count), emit


@intrinsic
def like(_: Any, lanes: Any, number: Any) -> Any:
    """The number, in as many lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeated(builder, values[1], lanes.count)

    return lanes(lanes, types.float32), emit


@intrinsic
def rounded(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"rint.v{lanes.count}f32", values[0].type, values[0])

    return lanes(lanes), emit


@intrinsic
def power_of_two(_: Any, lanes: Any) -> Any:
    """For whole exponents from -126 to 127."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, integers = values[0].type, ir.VectorType(_INT, lanes.count)
        # The sum holds the biased exponent in its lowest bits, from where it is shifted into place.
        biased = builder.fadd(values[0], floats([2.0**23 + 127] * lanes.count))
        bits = builder.shl(builder.bitcast(biased, integers), integers([23] * lanes.count))
        return builder.bitcast(bits, floats)

    return lanes(lanes), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"vector.reduce.fadd.v{lanes.count}f32"
        return _call(builder, name, _FLOAT, _FLOAT(-0.0), values[0], fastmath=["reassoc"])

    return types.float32(lanes), emit


@intrinsic
def nonzero_bits(_: Any, lanes: Any) -> Any:
    """A bit for each of up to 64 lanes, which is set unless that lane is zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_unordered("!=", values[0], values[0].type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(lanes.count)), ir.IntType(64))

    return types.uint64(lanes), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(bits), lambda _, builder, __, values: builder.cttz(*values, cgutils.true_bit)


def _repeated(builder: Any, number: Any, count: int) -> Any:
    empty = ir.VectorType(number.type, count)(ir.Undefined)
    first = builder.insert_element(empty, number, _INT(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT, count)(None))


def _mask(builder: Any, vector: Any, present: Any) -> Any:
    places = ir.VectorType(_INT, vector.count)(list(range(vector.count)))
    return builder.icmp_signed("<", places, _repeated(builder, present, vector.count))


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, values, **options)


@intrinsic(prefer_literal=True)
def combine(_: Any, reduce: Any, a: Any, b: Any) -> Any:
    """The constant `reduce` is "add", "max" or "min". As in torch, a NaN on either side wins."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, a, b = values
        if reduce.literal_value == "add":
            return builder.fadd(a, b, flags=["contract"])
        beats = builder.fcmp_ordered(">" if reduce.literal_value == "max" else "<", b, a)
        return builder.select(builder.or_(beats, builder.fcmp_unordered("uno", b, b)), b, a)

    return a(reduce, a, a), emit


@register_jitable(forceinline=True)
def exp(x: Any) -> Any:
    """`2**n * exp(rest)`, by a Taylor series. `n` comes in halves, to reach subnormal results."""
    x = combine("min", at_least(like(x, -104.0), x), like(x, 89.0))
    n = rounded(x * like(x, 1 / math.log(2)))
    rest = x - n * like(x, 0.693359375) - n * like(x, math.log(2) - 0.693359375)
    series = like(x, 1 / 5040)
    for term in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + like(x, term)
    half = rounded(n * like(x, 0.5))
    return series * power_of_two(half) * power_of_two(n - half)


def _define(symbol: Any, instruction: str) -> None:
    @type_callable(symbol)
    def typing(_: Any) -> Any:
        return lambda a, b: a if isinstance(a, Lanes) and a == b else None

    @lower_builtin(symbol, Lanes, Lanes)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # "contract" lets a product and a sum become one instruction.
        return getattr(builder, instruction)(*values, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
