"""Arithmetic on a number for each node, by which degrees become the factors of a normalisation."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import require
from gcn_runtime.engines.fused.compiling import Floats, NewFloats, kernel
from gcn_runtime.engines.fused.plan import ARITHMETIC

ADD, MUL, DIV, POW, MAX, SQRT, RECIPROCAL, EQUAL, GREATER = range(len(ARITHMETIC))


def arithmetic(*operands: Array, kind: str) -> Array:
    """Each operand is a vector, or one number."""
    require(all(each.ndim <= 1 for each in operands))
    out = np.empty(next((each.size for each in operands if each.size != 1), 1), np.float32)
    a, b, c, d = (each.ravel() for each in (operands * 4)[:4])
    require(arithmetic_kernel()(ARITHMETIC.index(kind), a, b, c, d, out))
    return out


@kernel
def arithmetic_kernel() -> Any:
    def run(kind: int, a: Floats, b: Floats, c: Floats, d: Floats, out: NewFloats) -> bool:
        """Returns whether the lengths fit."""
        for length in (len(a), len(b), len(c), len(d)):
            if length != 1 and length != len(out):
                return False
        for i in range(len(out)):
            u, v = _at(a, i), _at(b, i)
            if kind == ADD:
                out[i] = u + v
            elif kind == MUL:
                out[i] = u * v
            elif kind == DIV:
                out[i] = u / v
            elif kind == POW:
                out[i] = u**v
            elif kind == MAX:
                out[i] = np.maximum(u, v)
            elif kind == SQRT:
                out[i] = np.sqrt(u)
            elif kind == RECIPROCAL:
                out[i] = np.float32(1) / u
            else:
                out[i] = _at(c, i) if (u == v if kind == EQUAL else u > v) else _at(d, i)
        return True

    return run


@register_jitable(forceinline=True)
def _at(operand: Array, place: int) -> Any:
    return operand[np.uint64(min(place, len(operand) - 1))]
