"""A message `f(x[source])` becomes `f(x)[source]`, which is computed once for each node."""

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.operators import ELEMENTWISE
from gcn_export.ir.reading import axis_of, dims, made_by, operands
from gcn_export.ir.row_steps import on_other_rows, row_inputs, row_width
from gcn_export.ir.rules import Refused, rule


@rule(*ELEMENTWISE, "Gemm", "MatMul", "BatchNormalization", "LayerNormalization")
def compute_before_gathering(node: ir.Node, ops: Ops) -> ir.Value | None:
    result, rows = node.outputs[0], set(row_inputs(node))
    gather = made_by(rows.pop(), "Gather") if len(rows) == 1 else None
    if gather is None or axis_of(gather) != 0:
        return None
    gathered = gather.outputs[0]
    table, ids = operands(gather)
    if row_width(table) <= 1 or len(dims(ids)) != 1:
        return None
    if not _is_sent(result):
        raise Refused("the rows are no messages, and may be far fewer than the nodes")
    if len({use.node for use in gathered.uses() if use.node.op_type != "Shape"}) > 1:
        raise Refused("the gathered rows are also used as they are")
    changed = on_other_rows(ops, node, {gathered: table})
    changed.shape, changed.type = ir.Shape([dims(table)[0], *dims(result)[1:]]), result.type
    return ops.Gather(changed, ids, axis=0)


def _is_sent(value: ir.Value) -> bool:
    """Whether its rows end up in a scatter."""
    pending, seen = [value], set()
    while pending:
        for node, place in (rows := pending.pop()).uses():
            if (node.op_type, place) == ("ScatterElements", 2):
                return True
            if node not in seen and rows in row_inputs(node):
                seen.add(node)
                pending.append(node.outputs[0])
    return False
