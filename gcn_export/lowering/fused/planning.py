"""From a graph of aggregations to a plan."""

import json

import onnx
import onnx_ir as ir
from onnx import helper
from onnx_ir.passes import common

from gcn_export.ir.canonical import eliminate_common_subexpressions
from gcn_export.ir.reading import downstream
from gcn_export.ir.serializing import serialized
from gcn_export.lowering.axes import node_counts
from gcn_export.lowering.fused import attention, degrees, features, reductions, rows
from gcn_export.lowering.fused.finishing import FINISHING
from gcn_export.lowering.fused.formulas import lower_formula
from gcn_export.lowering.fused.groups import (
    Groups,
    check_edges_while_grouping,
    number_edges,
    view_row,
)
from gcn_export.lowering.fused.stages import in_stages
from gcn_export.lowering.strategy import settled
from gcn_export.lowering.tiled.messages import deferrable
from gcn_runtime.contract import EDGE_ROLES, Contract, Role, edge_axes
from gcn_runtime.engines.fused.plan import CHECKED, DOMAIN, OF_THE_GRAPH

_KERNELS = {"Reduce", "Dots", "Product"}
_GRAPH_ROLES = {*EDGE_ROLES, Role.WEIGHTS, Role.BATCH, Role.OFFSETS}


def with_steps(aggregates: ir.Model, contract: Contract) -> ir.Model | None:
    """A copy of the model that uses kernels, or None if it has no use for one."""
    if any("Sequence" in node.op_type for node in aggregates.graph):
        return None  # Only tensors can pass from one stage to the next.
    model = aggregates.clone()
    graph, model.opset_imports[DOMAIN] = model.graph, 1
    attention.join_heads_late.apply(graph)
    groups = Groups(graph)
    attention.lower_attention.apply(graph, groups=groups)
    for lower in (reductions.lower_extreme, reductions.lower_to_kernel):
        lower.apply(graph, groups=groups, varying=downstream(graph, graph.inputs))
    degrees.lower_loop_weights.apply(graph, varying=downstream(graph, graph.inputs))
    attention.lower_dot_products.apply(graph)
    attention.sum_heads_by_product.apply(graph)
    graph.sort()
    graph = (model := settled(model)).graph
    features.lower_linear.apply(graph, node_counts=node_counts(graph, contract))
    features.lower_row_sums.apply(graph)
    if _KERNELS.isdisjoint(node.op_type for node in graph):
        return None
    for rule in (rows.measure_inputs, rows.invert_root):
        rule.apply(graph)
    eliminate_common_subexpressions(model)
    while any(rule.apply(graph) for rule in FINISHING):
        pass
    degrees.carry_weights.apply(graph, of_the_graph=_describing_the_graph(contract))
    degrees.lower_arithmetic.apply(graph)
    view_row.apply(graph)
    return model


def planned(model: ir.Model, contract: Contract) -> onnx.ModelProto:
    """The plan for a model `with_steps`. It still holds all of its constants."""
    graph = model.graph
    checked = check_edges_while_grouping(graph, contract)
    checked |= features.only_multiplied(graph, contract)
    eliminate_common_subexpressions(model)
    rows.name_fixed_lengths(graph)
    rows.reshape_any_rows.apply(graph)
    _tidy(model)
    deferred = deferrable(graph, node_counts(graph, contract), rows.reduces_rows)
    rows.compute_messages_in_blocks.apply(graph, deferred=deferred)
    lower_formula.apply(graph, deferred=deferred)
    _tidy(model)
    number_edges(graph)
    common.ClearMetadataAndDocStringPass()(model)  # torch's notes hold paths and source lines.
    _renumber(graph)
    of_the_graph = _describing_the_graph(contract)
    plan = onnx.load_model_from_string(serialized(model))
    plan.graph.ClearField("node")
    plan.graph.node.extend(in_stages(graph, of_the_graph, deferred))
    notes = {OF_THE_GRAPH: json.dumps(of_the_graph), CHECKED: json.dumps(sorted(checked))}
    helper.set_model_props(plan, notes)
    return plan


def _tidy(model: ir.Model) -> None:
    """Unlike the search for common subexpressions, this replaces no value that is deferred."""
    common.IdentityEliminationPass()(model)
    common.RemoveUnusedNodesPass()(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)


def _renumber(graph: ir.Graph) -> None:
    """Short names, which are the same in every export of a model."""
    interface = {*graph.inputs, *graph.outputs}
    values = [
        value
        for each in (graph, *graph.subgraphs())
        for value in (*each.inputs, *each.initializers.values())
    ]
    for node in graph.all_nodes():
        node.name = ""
        values += node.outputs
    for number, value in enumerate(values):
        value.metadata_props.clear()
        if value not in interface:
            value.name = f"#{number}"


def _describing_the_graph(contract: Contract) -> list[str]:
    """Beside the lists and their weights, whole numbers for each edge, such as its type."""
    along_edges = set(edge_axes(contract.inputs))
    return [
        spec.name
        for spec in contract.inputs
        if spec.role in _GRAPH_ROLES or (spec.dtype != "float32" and along_edges & {*spec.shape})
    ]
