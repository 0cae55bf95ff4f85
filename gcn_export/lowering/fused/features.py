"""Linear layers on nodes become steps. Those on wide features take them dense or sparse."""

import numpy as np
import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.linear import Linear
from gcn_export.ir.patterns import as_vector, lies_along
from gcn_export.ir.reading import constant, dims, made_by, operands, same_size
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering.fused.steps import step
from gcn_runtime.contract import Contract

NARROWEST = 65  # The search for entries takes 64 columns at a time.


def _is_wide_input(x: ir.Value) -> bool:
    width = dims(x)[1] if len(dims(x)) == 2 and x.dtype == ir.DataType.FLOAT else None
    return x.is_graph_input() and isinstance(width, int) and width >= NARROWEST


def _entries(ops: Ops, x: ir.Value) -> ir.Value | None:
    """Those of an input, or of an input with each row scaled, as in its normalisation."""
    if _is_wide_input(x):
        return step(ops, "Entries", x)
    if (scaling := made_by(x, "Mul", "Div")) is None:
        return None
    rows, scale = operands(scaling)
    if not (_is_wide_input(rows) and lies_along(scale, 0, 2)):
        return None
    entries, divide = step(ops, "Entries", rows), scaling.op_type == "Div"
    return step(ops, "ScaleRows", entries, as_vector(ops, scale), divide=divide)


@rule("Gemm", "MatMul")
def lower_linear(node: ir.Node, ops: Ops, *, node_counts: list[object]) -> ir.Value | None:
    linear = Linear.of(node)
    if linear is None or (values := constant(linear.weight)) is None or values.dtype != np.float32:
        return None
    if linear.bias and dims(linear.bias) != linear.widths[1:]:
        raise Refused("the bias is not one row")
    is_on_nodes = any(same_size(dims(linear.x)[0], count) for count in node_counts)
    if not (is_on_nodes or made_by(_before_relu(linear.x), "Reduce", "Linear")):
        raise Refused("the rows may be edges, which a stage takes in blocks")
    weight = step(ops, "Weight", linear.weight, transposed=linear.transposed)
    # Leaving out the zeros of sparse features is right only if they meet finite weights.
    if np.isfinite(values).all() and (entries := _entries(ops, linear.x)):
        return step(ops, "Product", entries, weight, linear.bias)
    return step(ops, "Linear", linear.x, weight, linear.bias)


def _before_relu(x: ir.Value) -> ir.Value:
    return operands(relu)[0] if (relu := made_by(x, "Relu")) else x


@rule("ReduceSum")
def lower_row_sums(node: ir.Node, ops: Ops) -> ir.Value | None:
    x, axes = operands(node)[0], constant((*node.inputs, None)[1])
    if not _is_wide_input(x) or axes is None or axes.tolist() not in ([1], [-1]):
        return None
    if not any(use.op_type == "Entries" for use in x.consumers()):
        return None
    sums = step(ops, "RowSums", step(ops, "Entries", x), shape=dims(x)[:1])
    return ops.Unsqueeze(sums, [1]) if node.attributes.get_int("keepdims", 1) else sums


def only_multiplied(graph: ir.Graph, contract: Contract) -> set[str]:
    """The inputs that only these steps read, which also check them."""
    readers = {value.name: {node.op_type for node in value.consumers()} for value in graph.inputs}
    plain = (spec.name for spec in contract.inputs if not spec.ids)
    return {name for name in plain if readers[name] - {"Shape"} == {"Entries"}}
