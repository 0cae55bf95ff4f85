"""The canonical form that every rule may assume: constants folded, no no-ops, nothing twice.

Of onnxscript's optimiser, only constant folding and two rules are used. Its rule for `x + 0` also
takes `degree + 1e-8`, and its rule for `Expand` takes any two unknown lengths to be equal.
"""

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer
from onnxscript.rewriter.rules.common import collapse_slice_rule, squeeze_reshape_1d_rule

from gcn_export.ir.building import DOMAIN, Ops
from gcn_export.ir.reading import dims, is_known_size, made_by, operands, same_shape
from gcn_export.ir.rules import Refused, log_rewrite, rule

SHAPE_SIZED = 16  # Larger constants stay as the operators that make them, which rules can match.

ONNXSCRIPT_RULES = {
    "collapse_slice": collapse_slice_rule,  # The `:` of `weight[:, None]`.
    "squeeze_reshape": squeeze_reshape_1d_rule,  # torch's `[n]` to `n` and back to `[n]`.
}


def canonicalize(model: ir.Model) -> None:
    model.opset_imports[DOMAIN] = 1
    optimizer.fold_constants(
        model,
        onnx_shape_inference=True,
        input_size_limit=SHAPE_SIZED,
        output_size_limit=SHAPE_SIZED,
        should_fold=lambda node: False if _spreads_a_vector(node) else None,
    )
    for name, theirs in ONNXSCRIPT_RULES.items():
        if count := theirs.apply_to_model(model):
            log_rewrite(name, f"{count} nodes")
    common.IdentityEliminationPass()(model)
    for ours in CANONICAL_RULES:
        ours.apply(model.graph)
    eliminate_common_subexpressions(model)


def eliminate_common_subexpressions(model: ir.Model) -> None:
    """This is what lets layers that each normalise the graph do it once between them."""
    common.IdentityEliminationPass()(model)
    common.RemoveUnusedNodesPass()(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    common.NameFixPass()(model)
    common.LiftSubgraphInitializersToMainGraphPass()(model)
    common.DeduplicateHashedInitializersPass()(model)
    common.CommonSubexpressionEliminationPass()(model)
    common.RemoveUnusedNodesPass()(model)


def _spreads_a_vector(node: ir.Node) -> bool:
    """`ids.expand_as(x)` must not become a constant, since `recognise_aggregate` looks for it."""
    return node.op_type in ("Expand", "Tile") and len(dims(node.outputs[0])) > 1


@rule("Not")
def skip_double_negation(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`~(a != b)` is `a == b`."""
    inner = made_by(node.inputs[0], "Not")
    return None if inner is None or node.outputs[0].is_graph_output() else inner.inputs[0]


@rule("Reshape", "Expand")
def skip_idle_reshape(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`x.view(-1, F)` and `x.expand_as(y)`, for an `x` that has that shape already."""
    value, result = operands(node)[0], node.outputs[0]
    before, after = dims(value), dims(result)
    if result.is_graph_output() or not before or len(before) != len(after):
        return None
    if node.op_type == "Reshape":
        return value if same_shape(before[1:], after[1:]) else None
    if any(a == 1 and b != 1 for a, b in zip(before, after, strict=True)):
        return None
    if not all(map(is_known_size, before)):
        raise Refused("an axis of unknown length may be 1, and so be stretched")
    return value


@rule("Max", "Greater")
def expand_late(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`count.expand_as(x).clamp(min=1)` can clamp first, and so only one column."""
    if len(node.inputs) != 2 or (expand := made_by(node.inputs[0], "Expand")) is None:
        return None
    (inner, shape), bound = operands(expand), operands(node)[1]
    if bound.shape != ():
        raise Refused("the bound is not one number")
    result = ops.node(node.op_type, [inner, bound], {})[0]
    result.shape, result.type = inner.shape, node.outputs[0].type
    return ops.Expand(result, shape)


@rule("Add", "Sub", "Mul", "Div", "Max", "Min", "Where")
def broadcast_implicitly(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`x / count.expand_as(x)` needs no expanded copy."""
    inputs, shape = operands(node), dims(node.outputs[0])
    expands = [made_by(value, "Expand") for value in inputs]
    for position, expand in enumerate(expands):
        others = inputs[:position] + inputs[position + 1 :]
        if expand and shape and any(same_shape(dims(other), shape) for other in others):
            inputs[position] = operands(expand)[0]
            return ops.node(node.op_type, inputs, {})[0]
    if any(expands):
        raise Refused("no other operand has the shape of the result")
    return None


@rule("Where")
def choose_flags_by_logic(node: ir.Node, ops: Ops) -> ir.Value | None:
    """ONNX Runtime has no `Where` for booleans."""
    mask, chosen, other = operands(node)
    if ir.DataType.BOOL not in (chosen.dtype, other.dtype):
        return None
    return ops.Or(ops.And(mask, chosen), ops.And(ops.Not(mask), other))


CANONICAL_RULES = (
    choose_flags_by_logic,
    skip_double_negation,
    skip_idle_reshape,
    expand_late,
    broadcast_implicitly,
)
