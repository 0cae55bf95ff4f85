"""The operators that compute each row from that row of their inputs, and so can take any rows."""

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.operators import ELEMENTWISE, REDUCTIONS
from gcn_export.ir.reading import constant, dims, operands, same_size, static_size

_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Flatten")
_ALONG_AN_AXIS = {"Softmax": -1, "LogSoftmax": -1, "LayerNormalization": -1, "Gather": 0}


def row_width(value: ir.Value | None) -> int:
    """The number of elements in a row, or 0 unless just the number of rows varies."""
    rows, *row = dims(value) or (1,)
    return 0 if isinstance(rows, int) else static_size(row)


def row_inputs(node: ir.Node | None) -> list[ir.Value]:
    """The inputs of which a row goes into each row of the result. Empty if it mixes rows."""
    if node is None or len(node.outputs) != 1 or not row_width(node.outputs[0]):
        return []
    inputs, rank = operands(node), len(dims(node.outputs[0]))
    if not inputs or any(value.shape is None for value in inputs):
        return []
    first, kind = inputs[0], node.op_type
    axis = node.attributes.get_int("axis", _ALONG_AN_AXIS.get(kind, 0)) % max(len(dims(first)), 1)
    if kind == "Gather" and axis == 0:
        return inputs[1:] if row_width(inputs[1]) else []
    if (
        kind in (*ELEMENTWISE, "Equal", "Cast")
        or (kind == "Concat" and axis)
        or (kind == "MatMul" and rank > 2)
    ):
        rows = [v for v in inputs if len(dims(v)) == rank and dims(v)[0] != 1]
    elif kind in _RESHAPES:
        return [first] if row_width(first) == row_width(node.outputs[0]) else []
    else:
        rows = [first] if _keeps_rows_of_first(node, axis) else []
    others = [value for value in inputs if value not in rows]
    is_settled = all(isinstance(size, int) for value in others for size in dims(value))
    return rows if is_settled and all(map(row_width, rows)) else []


def _keeps_rows_of_first(node: ir.Node, axis: int) -> bool:
    first, rank = node.inputs[0], len(dims(node.inputs[0]))
    if node.op_type in ("Gemm", "MatMul"):
        return rank == 2 and not node.attributes.get_int("transA")
    if node.op_type in (*REDUCTIONS, "Slice"):
        axes = constant((*node.inputs, *[None] * 3)[3 if node.op_type == "Slice" else 1])
        return axes is not None and bool(axes.size and (axes % rank).all())
    if node.op_type == "Transpose":
        return node.attributes.get_ints("perm", [1])[0] == 0
    if node.op_type == "BatchNormalization":
        return not node.attributes.get_int("training_mode")
    return (
        node.op_type in _ALONG_AN_AXIS
        and axis > 0
        and same_size(dims(first)[0], dims(node.outputs[0])[0])
    )


def on_other_rows(ops: Ops, node: ir.Node, rows: dict[ir.Value, ir.Value]) -> ir.Value:
    """A copy of the node that reads `rows` in place of its row inputs."""
    if node.op_type in _RESHAPES:
        return ops.Reshape(rows[operands(node)[0]], [-1, *dims(node.outputs[0])[1:]])
    is_look_up = node.op_type == "Gather" and node.inputs[1] in rows
    inputs = [
        rows.get(v, v) if v and not (is_look_up and n == 0) else v
        for n, v in enumerate(node.inputs)
    ]
    return ops.node(node.op_type, inputs, dict(node.attributes))[0]
