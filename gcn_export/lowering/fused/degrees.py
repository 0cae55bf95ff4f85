"""The work between a graph's weights and the factors of its normalisation, without a stage."""

from collections.abc import Collection

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import fill_of
from gcn_export.ir.reading import dims, made_by, operands
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering.fused.steps import step
from gcn_runtime.engines.fused.plan import ARITHMETIC, DOMAIN

_OF_NODES = ("Degrees", "LoopWeights", "Arithmetic")
_COMPARISONS = {"Equal", "Greater"}


@rule("ScatterElements")
def lower_loop_weights(
    node: ir.Node, ops: Ops, *, varying: Collection[ir.Value]
) -> ir.Value | None:
    """`loops = full(n, 1); loops[i[i == j]] = w[i == j]`, as in `add_remaining_self_loops`."""
    old, ids, new = operands(node)
    kept_ids, kept_weights, fill = made_by(ids, "Compress"), made_by(new, "Compress"), fill_of(old)
    if not (kept_ids and kept_weights) or fill is None or len(dims(old)) != 1:
        return None
    (ends, mask), (weights, same_mask) = operands(kept_ids), operands(kept_weights)
    equal = made_by(mask, "Equal")
    if equal is None or mask is not same_mask or ends not in equal.inputs:
        return None
    if node.attributes.get_string("reduction", "none") != "none" or old.dtype != ir.DataType.FLOAT:
        return None
    if node.outputs[0] not in varying or any(len(dims(v)) != 1 for v in (*equal.inputs, weights)):
        return None
    return step(ops, "LoopWeights", *equal.inputs, ops.length(old), weights, fill=fill)


@rule("AtSources")
def carry_weights(node: ir.Node, ops: Ops, *, of_the_graph: Collection[str]) -> ir.Value | None:
    """A graph's own weights go into order with its edges, which saves a pass and the positions."""
    by_position, values, *factors = operands(node)
    listed = made_by(by_position, "ByPosition")
    group = listed and made_by(listed.inputs[0], "Group")
    if group is None or factors or "add_loops" in group.attributes:
        return None
    weights = _with_loops(values, group) if "drop_loops" in group.attributes else values
    if weights is None or weights.name not in of_the_graph:
        return None
    if group.inputs[3:] not in ((), (weights,)):
        raise Refused("the edges carry other weights")
    group.resize_inputs(4)
    group.replace_input_with(3, weights)
    return step(ops, "Carried", group.outputs[0], shape=dims(values))


def _with_loops(values: ir.Value, group: ir.Node) -> ir.Value | None:
    """The `w` of `w[target != source]`."""
    kept = made_by(values, "Compress")
    differ = kept and made_by(kept.inputs[1], "Not")
    equal = differ and made_by(differ.inputs[0], "Equal")
    return kept.inputs[0] if kept and equal and {*equal.inputs} == {*group.inputs[:2]} else None


@rule(*{*ARITHMETIC, "Where"} - _COMPARISONS)
def lower_arithmetic(node: ir.Node, ops: Ops) -> ir.Value | None:
    """What follows a degree, as in `d = degree ** -0.5; d[d == inf] = 0`."""
    kind, inputs = node.op_type, operands(node)
    if kind == "Where" and (comparison := made_by(inputs[0], *_COMPARISONS)):
        kind, inputs = comparison.op_type, [*operands(comparison), *inputs[1:]]
    if not any(made_by(value, *_OF_NODES) for value in inputs):
        return None
    if kind == "Max" and len(inputs) != 2:
        return None
    if any(v.dtype != ir.DataType.FLOAT or v.shape is None or len(v.shape) > 1 for v in inputs):
        return None
    return ops.node("Arithmetic", inputs, {"kind": kind}, domain=DOMAIN)[0]
