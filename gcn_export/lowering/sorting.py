"""Sorting inside the file, which is slow and so is skipped for ids that come sorted."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.reading import operands
from gcn_export.ir.rules import rule

INT32 = ir.DataType.INT32
INT64 = ir.DataType.INT64


def stable_order(ops: Ops, keys: ir.Value, dtype: type[np.signedinteger] = np.int32) -> ir.Value:
    """`argsort(keys, stable=True)` as int32, for keys of `dtype` that are not negative."""
    length, last = ops.Shape(keys), np.array([np.iinfo(dtype).max], dtype)
    # A last key keeps every tensor from being empty, which some runtimes reject.
    ended = ops.Concat(keys, last, axis=0)
    falls = ops.Greater(ops.Concat(np.zeros(1, dtype), keys, axis=0), ended)
    is_unsorted = ops.Cast(ops.ReduceMax(ops.Cast(falls, to=INT32)), to=INT64)
    # `TopK` is asked for all keys if they are out of order, and else for one. That needs no `If`.
    picked = ops.Add(ops.Mul(length, is_unsorted), 1)
    _, smallest = ops.node("TopK", [ops.Slice(ended, [0], picked), picked], {"largest": 0}, 2)
    others = ops.Slice(positions(ops, length), picked, length)
    return ops.Slice(ops.Concat(ops.Cast(smallest, to=INT32), others, axis=0), [0], length)


def positions(ops: Ops, length: ir.Value) -> ir.Value:
    """`arange(length)` as int32, for a `length` [1]."""
    return ops.Range(np.int32(0), ops.Cast(ops.Squeeze(length, [0]), to=INT32), np.int32(1))


def _row_major_order(ops: Ops, rows: ir.Value, columns: ir.Value) -> ir.Value:
    """The order of the keys `row * width + column`.

    OpenVINO computes int64 in 32 bits, so there the keys can overflow. If they would, a radix sort
    takes over: first by column, then by each digit of the row. OpenVINO's `TopK` is not stable, so
    each key of that sort ends in the entry's place so far.
    """
    height, width = (ops.Add(ops.ReduceMax(ops.Concat(v, [0], axis=0)), 1) for v in (rows, columns))
    fits = ops.Equal(ops.Div(ops.Mul(height, width), width), height)
    stride, length = ops.Mul(width, ops.Cast(fits, to=INT64)), ops.Shape(rows)
    order = stable_order(ops, ops.Add(ops.Mul(rows, stride), columns), np.int64)

    def by_next_digit(ops: Ops, order: ir.Value, rest: ir.Value) -> list[ir.Value]:
        base = ops.Div([2**30], length)
        higher = ops.Div(rest, base)
        digits = ops.GatherElements(ops.Sub(rest, ops.Mul(higher, base)), order)
        keys = ops.Add(ops.Mul(digits, length), ops.Cast(positions(ops, length), to=INT64))
        has_more = ops.Greater(ops.ReduceMax(higher, keepdims=0), 0)
        return [has_more, ops.GatherElements(order, stable_order(ops, keys, np.int64)), higher]

    vectors = [(order, INT32), (rows, INT64)]
    return ops.repeat(ops.Not(ops.Squeeze(fits, [0])), vectors, by_next_digit, most=31)[0]


@rule("Coalesce")
def lower_coalesce(
    node: ir.Node, ops: Ops, *, sort: Callable[..., ir.Value] = _row_major_order
) -> list[ir.Value]:
    """Sort the entries, find the first of each run of equal ones, and sum each run."""
    rows, columns, values = operands(node)
    order = sort(ops, rows, columns)
    ordered = (ops.GatherElements(ends, order) for ends in (rows, columns))
    repeats = (ops.Equal(v, ops.Slice(ops.Concat([-1], v, axis=0), [0], [-1])) for v in ordered)
    is_new = ops.Not(ops.And(*repeats))
    firsts = ops.Compress(order, is_new, axis=0)
    group = ops.Sub(ops.CumSum(ops.Cast(is_new, to=INT32), 0), np.int32(1))
    zeros = ops.full(ops.Shape(firsts), np.float32(0))
    sums = ops.ScatterElements(zeros, group, ops.GatherElements(values, order), reduction="add")
    return [ops.GatherElements(rows, firsts), ops.GatherElements(columns, firsts), sums]
