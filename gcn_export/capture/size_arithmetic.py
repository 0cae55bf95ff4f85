"""Python's arithmetic on sizes, as in `int(0.7 * len(x))` and `-(-n // 8)`.

The stock translations compute in float32 and round divisions towards zero. Python computes in
float64 and rounds down, and a count that is one too small is another model.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
import torch

from gcn_export.capture.elementwise import Value, floor_divide, op, remainder

FLOAT, DOUBLE, INT64 = ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.INT64
_IN_FLOAT64 = "in_float64"


def _wide(number: Value) -> Value:
    if not isinstance(number, ir.Value):
        return op.Constant(value=ir.tensor(np.array(number, np.float64)))
    return number.meta.get(_IN_FLOAT64) or op.Cast(number, to=DOUBLE)


def _narrow(wide: Value) -> Value:
    """The float32 that tensors take. It remembers `wide` for further arithmetic on numbers."""
    result = op.Cast(wide, to=FLOAT)
    result.meta[_IN_FLOAT64] = wide
    return result


def _is_float(number: Value) -> bool:
    return isinstance(number, float) or getattr(number, "dtype", INT64).is_floating_point()


def _binary(op_type: str, *, gives_float: bool = False) -> Callable[..., Value]:
    def translation(self: Value, other: Value) -> Value:
        compute = getattr(op, op_type)
        if gives_float or _is_float(self) or _is_float(other):
            return _narrow(compute(_wide(self), _wide(other)))
        return compute(self, other)

    return translation


def _unary(op_type: str) -> Callable[..., Value]:
    def translation(self: Value) -> Value:
        compute = getattr(op, op_type)
        return _narrow(compute(_wide(self))) if _is_float(self) else compute(self)

    return translation


def _rounding(direction: str | None) -> Callable[..., Value]:
    """By casts, since older runtimes have no `Floor` for float64."""

    def translation(self: Value) -> Value:
        whole = op.Cast(wide := _wide(self), to=INT64)
        if direction is None:
            return whole
        compare, step = (op.Less, op.Add) if direction == "up" else (op.Greater, op.Sub)
        return step(whole, op.Cast(compare(op.Cast(whole, to=DOUBLE), wide), to=INT64))

    return translation


def _at_most(self: Value, other: Value) -> Value:
    """torch asserts the upper bound of a length, even where that is beyond int64."""
    is_huge = isinstance(other, int) and other > INT64.max
    return op.LessOrEqual(self, INT64.max if is_huge else other)


def _as_float(self: Value) -> Value:
    return _narrow(_wide(self))


SIZE_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    operator.add: _binary("Add"),
    operator.sub: _binary("Sub"),
    operator.mul: _binary("Mul"),
    operator.pow: _binary("Pow"),
    operator.truediv: _binary("Div", gives_float=True),
    torch.sym_max: _binary("Max"),
    torch.sym_min: _binary("Min"),
    operator.le: _at_most,
    operator.neg: _unary("Neg"),
    operator.abs: _unary("Abs"),
    operator.floordiv: floor_divide,
    operator.mod: remainder,
    math.trunc: _rounding(None),
    math.floor: _rounding("down"),
    math.ceil: _rounding("up"),
    torch.sym_float: _as_float,
}
