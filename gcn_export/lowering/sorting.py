"""Sorting inside the file, which is slow and so is skipped for ids that come sorted."""

import numpy as np
import onnx_ir as ir

from gcn_export.onnx_graph import Ops, operands, substitute

INT32 = ir.DataType.INT32
INT64 = ir.DataType.INT64


def stable_order(ops: Ops, keys: ir.Value, dtype: type[np.signedinteger] = np.int32) -> ir.Value:
    """`argsort(keys, stable=True)` as int32, for keys of `dtype` that are not negative."""
    length, last = ops.Shape(keys), np.array([np.iinfo(dtype).max], dtype)
    # A last key keeps every tensor from being empty, which some runtimes reject.
    ended = ops.Concat(keys, last, axis=0)
    falls = ops.Greater(ops.Concat(np.zeros(1, dtype), keys, axis=0), ended)
    is_unsorted = ops.Cast(ops.ReduceMax(ops.Cast(falls, to=INT32)), to=INT64)
    # Either all keys are sorted or only the first, which is free and needs no `If`.
    picked = ops.Add(ops.Mul(length, is_unsorted), 1)
    _, smallest = ops.node("TopK", [ops.Slice(ended, [0], picked), picked], {"largest": 0}, 2)
    others = ops.Slice(positions(ops, length), picked, length)
    return ops.Slice(ops.Concat(ops.Cast(smallest, to=INT32), others, axis=0), [0], length)


def positions(ops: Ops, length: ir.Value) -> ir.Value:
    """`arange(length)` as int32, for a `length` [1]."""
    return ops.Range(np.int32(0), ops.Cast(ops.Squeeze(length, [0]), to=INT32), np.int32(1))


def _row_major_order(ops: Ops, rows: ir.Value, columns: ir.Value) -> ir.Value:
    """One key, row * width + column, would overflow in OpenVINO, whose int64 has 32 bits.

    Where it would, a first sort is by column and a second by row. Elsewhere the first has nothing
    to do, and the second is by that key.
    """
    height, width = (ops.Add(ops.ReduceMax(ops.Concat(v, [0], axis=0)), 1) for v in (rows, columns))
    fits = ops.Cast(ops.Equal(ops.Div(ops.Mul(height, width), width), height), to=INT64)
    in_key = ops.Mul(columns, fits)
    first = stable_order(ops, ops.Sub(columns, in_key), np.int64)
    keys = ops.Add(ops.Mul(rows, ops.Max(ops.Mul(width, fits), [1])), in_key)
    return ops.GatherElements(first, stable_order(ops, ops.GatherElements(keys, first), np.int64))


def lower_coalesce(node: ir.Node, ops: Ops) -> None:
    if node.op_type != "Coalesce":
        return
    rows, columns, values = operands(node)
    order = _row_major_order(ops, rows, columns)
    ordered = (ops.GatherElements(ends, order) for ends in (rows, columns))
    repeats = (ops.Equal(v, ops.Slice(ops.Concat([-1], v, axis=0), [0], [-1])) for v in ordered)
    is_new = ops.Not(ops.And(*repeats))
    firsts = ops.Compress(order, is_new, axis=0)
    group = ops.Sub(ops.CumSum(ops.Cast(is_new, to=INT32), 0), np.int32(1))
    zeros = ops.full(ops.Shape(firsts), np.float32(0))
    sums = ops.ScatterElements(zeros, group, ops.GatherElements(values, order), reduction="add")
    merged = ops.GatherElements(rows, firsts), ops.GatherElements(columns, firsts), sums
    for old, new in zip(list(node.outputs), merged, strict=True):
        if old.uses():
            substitute(old, new)
