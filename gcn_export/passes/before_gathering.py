"""A message `f(x[source])` becomes `f(x)[source]`, which is computed once for each node."""

from functools import reduce

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.linear import Linear
from gcn_export.ir.operators import ELEMENTWISE
from gcn_export.ir.reading import axis_of, constant, dims, made_by, operands
from gcn_export.ir.row_steps import on_other_rows, row_inputs, row_width
from gcn_export.ir.rules import Refused, rule

NARROWEST_PART = 16  # Multiplying fewer columns costs less than gathering and adding their product.


@rule(*ELEMENTWISE, "Gemm", "MatMul", "BatchNormalization", "LayerNormalization")
def compute_before_gathering(node: ir.Node, ops: Ops) -> ir.Value | None:
    result, rows = node.outputs[0], set(row_inputs(node))
    if len(rows) != 1 or (found := _table_and_ids(gathered := rows.pop())) is None:
        return None
    table, ids = found
    if not _is_sent(result):
        raise Refused("the rows are no messages, and may be far fewer than the nodes")
    if len({use.node for use in gathered.uses() if use.node.op_type != "Shape"}) > 1:
        raise Refused("the gathered rows are also used as they are")
    changed = on_other_rows(ops, node, {gathered: table})
    changed.shape, changed.type = ir.Shape([dims(table)[0], *dims(result)[1:]]), result.type
    return ops.Gather(changed, ids, axis=0)


@rule("Gemm", "MatMul")
def multiply_before_joining(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`cat([x[i], x[j], e]) @ W` is `(x @ A)[i] + (x @ B)[j] + e @ C`, for the rows of `W`."""
    linear = Linear.of(node)
    joined = made_by(linear.x, "Concat") if linear else None
    if linear is None or joined is None or axis_of(joined) % 2 != 1:
        return None
    parts, weight, bias = operands(joined), constant(linear.weight), linear.bias
    if weight is None or not all(map(row_width, parts)) or not any(map(_table_and_ids, parts)):
        return None
    is_moved = [row_width(part) >= NARROWEST_PART and _table_and_ids(part) for part in parts]
    if not any(is_moved):
        raise Refused("the gathered parts are narrow")
    if bias and len(dims(bias)) > 1:
        raise Refused("the bias is not one row")
    if not _is_sent(node.outputs[0]):
        raise Refused("the rows are no messages, and may be far fewer than the nodes")
    weight = weight.T if linear.transposed else weight
    pieces = np.split(weight, np.cumsum([*map(row_width, parts)])[:-1])
    terms, rest = [], []
    for part, piece, found in zip(parts, pieces, is_moved, strict=True):
        if not found:
            rest.append((part, piece))
            continue
        product = Linear(found[0], ops.constant(piece), bias, transposed=False).emit(ops)
        terms.append(ops.Gather(product, found[1], axis=0))
        bias = None
    if rest:
        others, piece = [part for part, _ in rest], np.concatenate([piece for _, piece in rest])
        rows = others[0] if len(others) == 1 else ops.Concat(*others, axis=1)
        terms.append(ops.MatMul(rows, piece))
    return reduce(ops.Add, terms)


@rule("Gather")
def select_before_joining(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`cat([x[i], x[j]], -1)[:, tower]` selects from `x`, which leaves the rule above a matrix."""
    joined, index = made_by(node.inputs[0], "Concat"), operands(node)[1]
    if joined is None or len(dims(node.inputs[0])) != 3 or index.shape != ():
        return None
    parts = operands(joined)
    if (axis_of(node) % 3, axis_of(joined) % 3) != (1, 2) or not any(map(_table_and_ids, parts)):
        return None
    if not _is_sent(node.outputs[0]):
        raise Refused("the rows are no messages, and may be far fewer than the nodes")

    def selected(part: ir.Value) -> ir.Value:
        if found := _table_and_ids(part):
            return ops.Gather(ops.Gather(found[0], index, axis=1), found[1], axis=0)
        return ops.Gather(part, index, axis=1)

    return ops.Concat(*map(selected, parts), axis=1)


def _table_and_ids(rows: ir.Value) -> list[ir.Value] | None:
    gather = made_by(rows, "Gather")
    if gather is None or axis_of(gather) != 0:
        return None
    table, ids = operands(gather)
    return [table, ids] if row_width(table) > 1 and len(dims(ids)) == 1 else None


def _is_sent(value: ir.Value) -> bool:
    """Whether its rows end up in a scatter."""
    pending, seen = [value], set()
    while pending:
        for node, place in (rows := pending.pop()).uses():
            if (node.op_type, place) == ("ScatterElements", 2):
                return True
            if (node.op_type, place) == ("Aggregate", 0) and Aggregate.of(node).source is None:
                return True
            if node not in seen and rows in row_inputs(node):
                seen.add(node)
                pending.append(node.outputs[0])
    return False
