"""Making the stages cheaper: on any block of rows, from shapes alone, or by quicker operators."""

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.canonical import SHAPE_SIZED
from gcn_export.ir.patterns import fill_of
from gcn_export.ir.reading import constant, dims, downstream, made_by, operands, same_size
from gcn_export.ir.row_steps import on_other_rows, row_inputs
from gcn_export.ir.rules import rule
from gcn_export.lowering.fused.steps import is_step, step
from gcn_export.lowering.tiled.messages import Deferred
from gcn_runtime.engines.fused.plan import DOMAIN


def name_fixed_lengths(graph: ir.Graph) -> None:
    """Only an axis with a name counts as rows, and those of a fixed graph are numbers."""
    ids = [operands(node)[1] for node in graph if node.op_type == "Gather"]
    for value in downstream(graph, [*graph.inputs, *ids]):
        length, *row = dims(value) or (0,)
        if isinstance(length, int) and length > SHAPE_SIZED:
            value.shape = ir.Shape([f"rows_{length}", *row])


@rule("Shape")
def measure_inputs(node: ir.Node, ops: Ops) -> ir.Value | None:
    """A shape that the inputs give waits for no value, and is kept with a graph."""
    value, options = operands(node)[0], node.attributes
    sizes = dims(value)[options.get_int("start", 0) : options.get_int("end")]
    given = [size for each in ops.graph.inputs for size in dims(each)]
    is_known = all(isinstance(a, int) or any(same_size(a, b) for b in given) for a in sizes)
    if value.is_graph_input() or not sizes or not is_known:
        return None
    lengths = [ops.length(value, dims(value).index(size)) for size in sizes]
    return lengths[0] if len(lengths) == 1 else ops.Concat(*lengths, axis=0)


@rule("Reshape", "Squeeze", "Unsqueeze", "Flatten")
def reshape_any_rows(node: ir.Node, ops: Ops) -> ir.Value | None:
    rows, shape = row_inputs(node), constant((*node.inputs, None)[1])
    if rows and (producer := rows[0].producer()) and is_step(producer):
        row = ir.AttrInt64s("row", dims(node.outputs[0])[1:])
        return ops.node("View", rows, {"row": row}, domain=DOMAIN)[0]
    if not rows or (node.op_type == "Reshape" and shape is not None and shape[0] == -1):
        return None
    return on_other_rows(ops, node, {rows[0]: rows[0]})


@rule("Pow")
def invert_root(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`degree ** -0.5` as torch computes it, which is several times faster than `Pow`."""
    base, exponent = operands(node)
    if base.dtype != ir.DataType.FLOAT or exponent.shape != () or fill_of(exponent) != -0.5:
        return None
    root = ops.Sqrt(base)
    root.shape, root.type = base.shape, base.type
    return ops.Reciprocal(root)


def reduces_rows(node: ir.Node, place: int) -> bool:
    """Whether the node is a `Reduce` whose input at `place` has a row for each edge."""
    return (node.op_type, place) == ("Reduce", 1) and bool(made_by(node.inputs[0], "ByPosition"))


@rule("Reduce")
def compute_messages_in_blocks(node: ir.Node, ops: Ops, *, deferred: Deferred) -> ir.Value | None:
    by_position, x = made_by(node.inputs[0], "ByPosition"), node.inputs[1]
    if by_position is None or x is None or x not in deferred:
        return None
    edges = operands(by_position)[0]
    messages = step(ops, "Messages", edges, x, row=dims(x)[1:])
    inputs = [edges, messages, *node.inputs[2:]]
    return ops.node("Reduce", inputs, dict(node.attributes), domain=DOMAIN)[0]
