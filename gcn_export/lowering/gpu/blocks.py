"""Work on vectors that are padded to whole blocks of threads, for which every launch is right."""

from typing import Any

import numpy as np
import onnx_ir as ir

from gcn_export.ir.building import Ops

BLOCK = 256


def in_whole_blocks(ops: Ops, vector: ir.Value, padding: Any) -> ir.Value:
    """It is never empty. `padding` is a numpy scalar of the vector's type."""
    missing = ops.Sub([BLOCK], ops.Mod(ops.Shape(vector), [BLOCK]))
    return ops.Concat(vector, ops.full(missing, padding), axis=0)


def row_major_order(ops: Ops, rows: ir.Value, columns: ir.Value) -> ir.Value:
    """One radix sort costs a GPU less than asking whether the entries need one."""
    keys = in_whole_blocks(ops, ops.Add(ops.Mul(rows, 2**32), columns), np.int64(2**63 - 1))
    _, order = ops.node("TopK", [keys, ops.Shape(keys)], {"largest": 0}, 2)
    return ops.Slice(order, [0], ops.Shape(rows))


def running_sums(ops: Ops, vector: ir.Value, levels: int = 2) -> ir.Value:
    """The sums of a float64 vector within each block, plus those of the earlier blocks' totals."""
    if not levels:
        return ops.CumSum(vector, 0)
    within = ops.CumSum(ops.Reshape(in_whole_blocks(ops, vector, np.float64(0)), [-1, BLOCK]), 1)
    totals = ops.Reshape(ops.Slice(within, [0, BLOCK - 1], [-1, BLOCK]), [-1])
    earlier = running_sums(ops, ops.Concat(ops.exactly(np.zeros(1)), totals, axis=0), levels - 1)
    sums = ops.Reshape(ops.Add(within, ops.Unsqueeze(earlier, [1])), [-1])
    return ops.Slice(sums, [0], ops.Shape(vector))
