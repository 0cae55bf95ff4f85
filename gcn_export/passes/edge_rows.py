"""`cat([edge_index[:, mask], loops], dim=1)[0]` becomes `cat([edge_index[0][mask], arange(n)])`.

With sources and targets as vectors of their own, the other rules can see what each is made of.
"""

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import as_vector, is_arange, lies_along
from gcn_export.ir.reading import axis_of, constant, dims, made_by, operands
from gcn_export.ir.rules import Refused, rule
from gcn_export.ir.signs import may_be_negative


@rule("Gather", "Squeeze", "Reshape")
def select_rows_early(node: ir.Node, ops: Ops) -> ir.Value | None:
    result = node.outputs[0]
    if result.dtype != ir.DataType.INT64 or len(dims(result)) != 1:
        return None
    if node.op_type != "Gather":
        return _unbound_row(ops, operands(node)[0])
    if axis_of(node) != 0:
        return None
    matrix, index = operands(node)
    if is_arange(matrix) and index.dtype == result.dtype:
        if may_be_negative(index):
            raise Refused("`arange(n)[ids]` differs from `ids` where they are negative")
        return index
    row = constant(index)
    if row is None or row.ndim != 0 or not isinstance(dims(matrix)[0], int):
        return None
    return _moved_up(ops, matrix, int(row) % dims(matrix)[0])


def _unbound_row(ops: Ops, piece: ir.Value) -> ir.Value | None:
    """`row, col = edge_index` slices or splits, then squeezes."""
    if len(dims(piece)) != 2 or dims(piece)[0] != 1:
        return None
    split = made_by(piece, "Split")
    if split and axis_of(split) == 0 and dims(split.inputs[0])[0] == len(split.outputs):
        return _row(ops, operands(split)[0], list(split.outputs).index(piece))
    if node := made_by(piece, "Slice"):
        start, axes = constant(node.inputs[1]), constant((*node.inputs, None)[3])
        if start is not None and axes is not None and axes.tolist() == [0]:
            return _row(ops, operands(node)[0], int(start[0]))
    return None


def _moved_up(ops: Ops, matrix: ir.Value, row: int) -> ir.Value | None:
    if lies_along(matrix, 1, 2):
        return as_vector(ops, matrix)
    node = made_by(matrix, "Concat", "Compress")
    if node is None:
        return None
    parts = operands(node)
    if axis_of(node) == 0:
        is_stack = node.op_type == "Concat" and len(parts) == dims(matrix)[0]
        return _moved_up(ops, parts[row], 0) if is_stack else None
    if node.op_type == "Compress":
        return ops.Compress(_row(ops, parts[0], row), parts[1], axis=0)
    return ops.Concat(*(_row(ops, part, row) for part in parts), axis=0)


def _row(ops: Ops, matrix: ir.Value, row: int) -> ir.Value:
    vector = ops.Gather(matrix, row, axis=0)
    vector.shape, vector.type = ir.Shape(dims(matrix)[1:]), matrix.type
    return vector
