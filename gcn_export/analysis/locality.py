"""How far information travels in a model, which decides what queries and packing may leave out."""

from math import inf
from typing import Any

import onnx_ir as ir

from gcn_export.analysis.dataflow import Dataflow
from gcn_export.analysis.facts import FOLLOWS, Rows
from gcn_export.ir.reading import upstream
from gcn_runtime.contract import Contract, Reach, Role, find_role, node_sets
from gcn_runtime.serving import packs

MOST_HOPS = 32


def locality(graph: ir.Graph, contract: Contract, flow: Dataflow) -> dict[str, Any]:
    """The contract's `reach` and `packable`, each with the reason if it is not to be had."""
    obstacle = _obstacle(graph, contract, flow)
    reach = obstacle or _reach(graph, contract, flow)
    if not obstacle and not packs.can_pack(contract.inputs, contract.outputs):
        obstacle = "some input or output has no single axis along which graphs could be joined"
    return {
        "why_no_reach" if isinstance(reach, str) else "reach": reach,
        "packable": not obstacle,
        "why_not_packable": obstacle,
    }


def _obstacle(graph: ir.Graph, contract: Contract, flow: Dataflow) -> str:
    if contract.fixed_sizes.keys() - {"batch"} or not node_sets(contract.inputs):
        return "the model is tied to one graph or one size"
    if any(spec.role is Role.ADJACENCY for spec in contract.inputs):
        return "the model takes a dense matrix"
    outputs = graph.outputs[: len(contract.outputs)]  # A check that fails is made again, alone.
    needed = upstream(graph, outputs)
    for node in (node for node in flow.global_nodes if node in needed):
        module = (node.name or "").rpartition("/")[0] or "forward"
        return (
            f"{node.op_type} in {module} may depend on the whole graph, its size or its numbering"
        )
    for spec, value in zip(contract.outputs, outputs, strict=True):
        rows = flow.of(value)
        if not isinstance(rows, Rows) or rows.holds_ids or rows.layout != (spec.shape[rows.axis],):
            return f"{spec.name} is not one row of values for each node, edge or graph"
    return ""


def _reach(graph: ir.Graph, contract: Contract, flow: Dataflow) -> Reach | str:
    edges = find_role(contract.inputs, Role.EDGES)
    if not all("nodes" in spec.shape for spec in contract.outputs):
        return "the model does not answer node by node"
    others = [s for s in contract.inputs if s.role not in (Role.EDGES, Role.BATCH)]
    if edges is None or edges.shape[0] != 2 or any(ids.axes for s in others for ids in s.ids):
        return "the graph is not one edge list [2, edges]"
    outputs = [
        r for r in map(flow.of, graph.outputs[: len(contract.outputs)]) if isinstance(r, Rows)
    ]
    depths = map(max, zip(*(rows.parts[0].depth for rows in outputs), strict=True))
    depth, follow = next(
        (pair for pair in zip(depths, FOLLOWS, strict=True) if pair[0] < inf), (inf, "")
    )
    if depth > 2 * MOST_HOPS + 1:
        return f"a node depends on its whole graph, or on more than {MOST_HOPS} hops"
    return Reach(int(depth) // 2, follow, rim_degrees=bool(depth % 2))  # type: ignore[arg-type]
