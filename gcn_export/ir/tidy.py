"""Removing what computes nothing, and sharing what is computed twice.

Sharing is what makes layers that each normalise the graph do it once between them.
"""

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer

from gcn_export.ir.graph import DOMAIN, Ops, apply, dims, made_by, operands, same_shape

SHAPE_SIZED = 16  # Larger constants stay as recipes, in which the rules can see what they mean.
_BROADCASTING = ("Add", "Sub", "Mul", "Div", "Max", "Min", "Where")


def tidy(model: ir.Model) -> None:
    model.opset_imports[DOMAIN] = 1
    common.InlinePass()(model)
    optimizer.fold_constants(
        model,
        onnx_shape_inference=True,
        input_size_limit=SHAPE_SIZED,
        output_size_limit=SHAPE_SIZED,
        should_fold=lambda node: False if _spreads_a_vector(node) else None,
    )
    apply(_skip_no_op, model.graph)
    apply(_keep_length_as_vector, model.graph)
    apply(_expand_late, model.graph)
    apply(_broadcast_implicitly, model.graph)
    share(model)


def share(model: ir.Model) -> None:
    common.IdentityEliminationPass()(model)
    common.RemoveUnusedNodesPass()(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    common.NameFixPass()(model)
    common.LiftSubgraphInitializersToMainGraphPass()(model)
    common.DeduplicateHashedInitializersPass()(model)
    common.CommonSubexpressionEliminationPass()(model)
    common.RemoveUnusedNodesPass()(model)


def _spreads_a_vector(node: ir.Node) -> bool:
    """However few they are, ids that are spread over columns must be seen to be so."""
    return node.op_type in ("Expand", "Tile") and len(dims(node.outputs[0])) > 1


def _skip_no_op(node: ir.Node, ops: Ops) -> ir.Value | None:
    if node.op_type not in ("Reshape", "Expand", "Not") or node.outputs[0].is_graph_output():
        return None
    value = operands(node)[0]
    if inner := node.op_type == "Not" and made_by(value, "Not"):
        return inner.inputs[0]
    before, after = dims(value), dims(node.outputs[0])
    if node.op_type == "Not" or not before or len(before) != len(after):
        return None
    if node.op_type == "Expand":
        repeats = any(a == 1 and b != 1 for a, b in zip(before, after, strict=True))
        return None if repeats or any(_is_unknown(size) for size in before) else value
    return value if same_shape(before[1:], after[1:]) else None


def _keep_length_as_vector(node: ir.Node, ops: Ops) -> ir.Value | None:
    """torch squeezes each length to a number, and reshapes it again to make a shape of it."""
    squeeze = made_by(node.inputs[0], "Squeeze") if node.op_type == "Reshape" else None
    if squeeze is None or not dims(squeeze.inputs[0]) == dims(node.outputs[0]) == (1,):
        return None
    return squeeze.inputs[0]


def _expand_late(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`count.expand_as(x).clamp(min=1)` can clamp first, and so only one column."""
    if node.op_type not in ("Max", "Greater") or len(node.inputs) != 2:
        return None
    expanded, bound = operands(node)
    expand = made_by(expanded, "Expand")
    if expand is None or bound.shape != ():
        return None
    inner, shape = operands(expand)
    result = ops.node(node.op_type, [inner, bound], {})[0]
    result.shape, result.type = inner.shape, node.outputs[0].type
    return ops.Expand(result, shape)


def _broadcast_implicitly(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`x / count.expand_as(x)` needs no expanded copy."""
    if node.op_type not in _BROADCASTING:
        return None
    inputs, shape = operands(node), dims(node.outputs[0])
    for position, value in enumerate(inputs):
        others = inputs[:position] + inputs[position + 1 :]
        expand = made_by(value, "Expand")
        if expand and shape and any(same_shape(dims(other), shape) for other in others):
            inputs[position] = operands(expand)[0]
            return ops.node(node.op_type, inputs, {})[0]
    return None


def _is_unknown(size: object) -> bool:
    return getattr(size, "value", size) is None
