"""Arithmetic on a number for each node, by which degrees become the factors of a normalisation."""

from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import require
from gcn_runtime.engines.fused.compiling import Floats, NewFloats, kernel
from gcn_runtime.engines.fused.plan import ARITHMETIC

ADD, MUL, DIV, MAX, SQRT, RECIPROCAL, ZERO_IF_EQUAL = range(len(ARITHMETIC))


def arithmetic(a: Array, b: Array, *, kind: str) -> Array:
    """Either of `a` and `b` may be one number. A `kind` that takes one operand reads only `a`."""
    require(a.ndim <= 1 and b.ndim <= 1)
    out = np.empty(b.size if a.size == 1 else a.size, np.float32)
    require(arithmetic_kernel()(ARITHMETIC.index(kind), a.ravel(), b.ravel(), out))
    return out


@kernel
def arithmetic_kernel() -> Any:
    def run(kind: int, a: Floats, b: Floats, out: NewFloats) -> bool:
        """Returns whether the lengths fit."""
        if len(a) not in (1, len(out)) or len(b) not in (1, len(out)):
            return False
        u, v = (
            np.full(len(out), a[0]) if len(a) == 1 else a,
            np.full(len(out), b[0]) if len(b) == 1 else b,
        )
        zero, one = np.float32(0), np.float32(1)
        for i in range(len(out)):
            if kind == ADD:
                out[i] = u[i] + v[i]
            elif kind == MUL:
                out[i] = u[i] * v[i]
            elif kind == DIV:
                out[i] = u[i] / v[i]
            elif kind == MAX:
                out[i] = np.maximum(u[i], v[i])
            elif kind == SQRT:
                out[i] = np.sqrt(u[i])
            elif kind == RECIPROCAL:
                out[i] = one / u[i]
            else:
                out[i] = zero if u[i] == v[i] else u[i]
        return True

    return run
