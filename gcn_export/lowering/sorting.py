"""Sorting inside the file, which is slow and so is skipped for ids that come sorted."""

import numpy as np
import onnx_ir as ir

from gcn_export.onnx_graph import Ops, operands, substitute

INT32 = ir.DataType.INT32
INT64 = ir.DataType.INT64


def stable_order(ops: Ops, keys: ir.Value, falls: ir.Value | None = None) -> ir.Value:
    """`argsort(keys, stable=True)` for int32 keys that are not negative.

    Nothing is sorted unless some of `falls` is true, which by default says where the keys fall.
    """
    length, (before, ended) = ops.Shape(keys), _neighbours(ops, keys)
    falls = falls or ops.Greater(before, ended)
    is_unsorted = ops.Cast(ops.ReduceMax(ops.Cast(falls, to=INT32)), to=INT64)
    # Either all keys are sorted or only the first, which is free and needs no `If`.
    picked = ops.Add(ops.Mul(length, is_unsorted), 1)
    _, smallest = ops.node("TopK", [ops.Slice(ended, [0], picked), picked], {"largest": 0}, 2)
    others = ops.Slice(positions(ops, length), picked, length)
    return ops.Slice(ops.Concat(ops.Cast(smallest, to=INT32), others, axis=0), [0], length)


def positions(ops: Ops, length: ir.Value) -> ir.Value:
    """`arange(length)` as int32, for a `length` [1]."""
    return ops.Range(np.int32(0), ops.Cast(ops.Squeeze(length, [0]), to=INT32), np.int32(1))


def _neighbours(ops: Ops, keys: ir.Value) -> tuple[ir.Value, ir.Value]:
    """`keys` after a least key, and before a greatest. Some runtimes reject empty tensors."""
    least, greatest = (np.array([key], np.int32) for key in (-1, np.iinfo(np.int32).max))
    return ops.Concat(least, keys, axis=0), ops.Concat(keys, greatest, axis=0)


def lower_coalesce(node: ir.Node, ops: Ops) -> None:
    """Sort by column and then by row. One key for both would overflow where integers are int32."""
    if node.op_type != "Coalesce":
        return
    rows, columns, values = operands(node)
    major, minor = ops.Cast(rows, to=INT32), ops.Cast(columns, to=INT32)
    of_major, of_minor = _neighbours(ops, major), _neighbours(ops, minor)
    falls = ops.Or(ops.Greater(*of_major), ops.And(ops.Equal(*of_major), ops.Greater(*of_minor)))
    order = stable_order(ops, minor, falls)
    order = ops.GatherElements(order, stable_order(ops, ops.GatherElements(major, order)))
    repeats = (ops.Equal(*_neighbours(ops, ops.GatherElements(k, order))) for k in (major, minor))
    is_new = ops.Slice(ops.Not(ops.And(*repeats)), [0], [-1])
    firsts = ops.Compress(order, is_new, axis=0)
    group = ops.Sub(ops.CumSum(ops.Cast(is_new, to=INT32), 0), np.int32(1))
    zeros = ops.full(ops.Shape(firsts), np.float32(0))
    sums = ops.ScatterElements(zeros, group, ops.GatherElements(values, order), reduction="add")
    merged = ops.GatherElements(rows, firsts), ops.GatherElements(columns, firsts), sums
    for old, new in zip(list(node.outputs), merged, strict=True):
        if old.uses():
            substitute(old, new)
