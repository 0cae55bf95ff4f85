"""Checking that a CUDA session really computes on the GPU."""

import onnx_ir as ir

from gcn_export.ir.reading import operands
from gcn_export.reports.results import Check
from gcn_runtime.engines.onnx_runtime import Engine
from gcn_runtime.engines.providers import CUDA

# ONNX Runtime's optimiser adds nodes of its own. These are the ones that it makes for shapes.
_ON_SHAPES = {"Shape", "Gather", "Slice", "Concat", "Squeeze", "Unsqueeze"}


def check_placement(model: ir.Model, engine: Engine) -> tuple[Check, dict[str, str]]:
    """ONNX Runtime keeps arithmetic on shapes on the CPU on purpose. Anything more fails."""
    placed = engine.placement()
    known = {node.name for node in model.graph.all_nodes()}
    on_data = _nodes_on_data(model.graph, set(model.graph.inputs))
    fallen = [
        f"{name} ({operator})"
        for name, operator, provider in placed
        if provider != CUDA and (name in on_data if name in known else operator not in _ON_SHAPES)
    ]
    if not any(provider == CUDA for _, _, provider in placed):
        fallen = ["every node"]
    reason = (
        f"more than shape arithmetic fell to the CPU: {', '.join(fallen[:5])}" if fallen else ""
    )
    check = Check(
        "placement of nodes", engine.device, "failed" if fallen else "passed", reason=reason
    )
    return check, {name: provider for name, _, provider in placed}


def _nodes_on_data(graph: ir.Graph, data: set[ir.Value]) -> set[str | None]:
    """The nodes that compute on the contents of the inputs, not only on their shapes."""
    names = set()
    for node in graph:
        bodies = [
            a.as_graph() for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH
        ]
        for body in bodies:
            names |= _nodes_on_data(body, data)
        read = [*operands(node), *(value for body in bodies for value in body.outputs)]
        if node.op_type not in ("Shape", "Size") and not data.isdisjoint(read):
            data.update(node.outputs)
            names.add(node.name)
    return names
