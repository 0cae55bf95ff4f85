"""Computing at export whatever does not depend on the inputs, such as a fixed graph's degrees."""

from collections.abc import Callable

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.canonical import canonicalize, eliminate_common_subexpressions
from gcn_export.ir.reading import constant, downstream, made_by, operands, reads, upstream
from gcn_export.ir.rules import substitute
from gcn_export.ir.serializing import serialized
from gcn_runtime.engines.fused.plan import DOMAIN
from gcn_runtime.engines.onnx_runtime import Engine

_BROADCASTS = ("Expand", "ConstantOfShape", "Tile")  # Cheaper to store as they are.


def precompute(model: ir.Model, lower_plainly: Callable[[ir.Model], None]) -> None:
    while values := _known_values(model.graph):
        part = model.clone()
        named = ir.convenience.create_value_mapping(part.graph)
        part.graph.outputs[:] = [named[value.name or ""] for value in values]
        part.graph.remove(set(part.graph) - upstream(part.graph, part.graph.outputs))
        eliminate_common_subexpressions(part)
        part.graph.inputs.clear()
        lower_plainly(part)
        arrays = Engine(serialized(part), threads=1).run({})
        for value, array in zip(values, arrays, strict=True):
            known = Ops(model.graph, value.producer()).exactly(array)
            value.shape = known.shape
            substitute(value, known)
        canonicalize(model)


def _known_values(graph: ir.Graph) -> list[ir.Value]:
    """The computed values that depend on no input and are read by nodes that do."""
    steps = [
        node.outputs[0] for node in graph if node.domain == DOMAIN
    ]  # Only the engine runs them.
    varying = downstream(graph, [*graph.inputs, *steps])
    computed = {value for node in graph for value in node.outputs}
    pending = [value for node in graph if node.outputs[0] in varying for value in reads(node)]
    found: dict[ir.Value, None] = {}
    while pending:
        value = pending.pop()
        if value in varying or value not in computed or constant(value) is not None:
            continue
        if broadcast := made_by(value, *_BROADCASTS):
            pending += operands(broadcast)
        else:
            found[value] = None
    return list(found)
