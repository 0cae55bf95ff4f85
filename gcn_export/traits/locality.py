"""How far information travels in a model, which decides what queries and packing may leave out."""

from functools import partial

import numpy as np
import onnx_ir as ir

from gcn_export.aggregate import Aggregate
from gcn_export.onnx_graph import constant, dims, downstream, operands
from gcn_export.passes.negative_ids import may_be_negative
from gcn_export.signature import Subject
from gcn_export.traits.experiments import holds, identical
from gcn_export.verification.reference import run_exactly
from gcn_runtime import packing
from gcn_runtime.contract import Reach, Role, find_role
from gcn_runtime.neighbours import NeighbourIndex
from gcn_runtime.queries import restricted

MOST_HOPS = 32


def reach_of(subject: Subject, graph: ir.Graph) -> Reach | None:
    """Count the hops in the graph, then find by experiment which way to follow the edges."""
    contract = subject.contract
    edges = find_role(contract.inputs, Role.EDGES)
    other_ids = find_role(contract.inputs, Role.NODE_IDS) or find_role(contract.inputs, Role.BATCH)
    by_node = all(spec.shape.count("nodes") == 1 for spec in contract.outputs)
    if not edges or edges.shape[0] != 2 or other_ids or contract.fixed_sizes or not by_node:
        return None
    hops, rim = divmod(_half_steps(graph, edges.name), 2)
    if hops > MOST_HOPS or _has_global_operation(graph):
        return None
    candidates = (Reach(hops, follow, bool(rim)) for follow in ("sources", "targets", "both"))
    return next((reach for reach in candidates if holds(partial(_suffices, subject, reach))), None)


def is_packable(subject: Subject, graph: ir.Graph) -> bool:
    contract = subject.contract
    if contract.fixed_sizes or not packing.can_pack(contract.inputs, contract.outputs):
        return False

    def parts_are_independent() -> bool:
        group = [subject.draw(nodes, 3 * nodes, seed=nodes) for nodes in (7, 23, 12)]
        feeds, lengths = packing.pack(contract.inputs, group)
        together = packing.unpack(contract.outputs, run_exactly(subject, feeds), lengths)
        return all(map(identical, together, (run_exactly(subject, each) for each in group)))

    return not _has_global_operation(graph) and holds(parts_are_independent)


def _half_steps(graph: ir.Graph, edge_list: str) -> int:
    """The longest chain of steps from a node to its edges, or from an edge to its far node."""
    from_edges = downstream(graph, [value for value in graph.inputs if value.name == edge_list])
    aggregates = [each for each in map(Aggregate.of, graph) if each]
    near_ends = {each.target for each in aggregates} - {each.source for each in aggregates}
    steps: dict[ir.Value | None, int] = {}
    for node in graph:
        longest = max((steps.get(value, 0) for value in operands(node)), default=0)
        if each := Aggregate.of(node):
            far = max(steps.get(each.x, 0), steps.get(each.source_scale, 0))
            of_edge = max(far + (each.source is not None), steps.get(each.weight, 0))
            longest = max(longest, of_edge + 1, steps.get(each.target, 0) + 1)
        elif node.op_type.startswith("Gather") and node.inputs[1] in from_edges:
            table, ids = (steps.get(value, 0) for value in node.inputs)
            longest = max(table - 1 if node.inputs[1] in near_ends else table + 1, ids)
        elif node.op_type.startswith("Scatter"):
            longest += 1
        elif node.op_type in ("Shape", "Size"):
            longest = 0
        steps.update(dict.fromkeys(node.outputs, longest))
    return max(steps.get(value, 0) for value in graph.outputs)


def _has_global_operation(graph: ir.Graph) -> bool:
    """Whether something, such as a mean over all nodes, reduces an axis of varying length away."""

    def varies(value: ir.Value) -> bool:
        return any(not isinstance(size, int) for size in dims(value))

    return any(map(_may_count_from_end, graph)) or any(
        node.outputs[0].dtype == ir.DataType.FLOAT
        and node.outputs[0].shape is not None
        and not varies(node.outputs[0])
        and any(value.dtype == ir.DataType.FLOAT and varies(value) for value in operands(node))
        for node in graph
    )


def _may_count_from_end(node: ir.Node) -> bool:
    """An id of -1 is another node in a part of the graph, and experiments may never meet one."""
    if each := Aggregate.of(node):
        return may_be_negative(each.source) or may_be_negative(each.target)
    ids = node.inputs[1] if node.op_type.startswith(("Gather", "Scatter")) else None
    return constant(ids) is None and may_be_negative(ids)


def _suffices(subject: Subject, reach: Reach) -> bool:
    """Try queries on a long two-way path with one-way shortcuts, where every rim is alive."""
    contract, nodes = subject.contract, 24 * (reach.hops + 2)
    random = np.random.RandomState(3)
    path, starts = np.arange(nodes - 1), random.randint(2, nodes - 2, nodes)
    shortcuts = [starts, starts + random.randint(-2, 3, nodes)]
    edges = np.concatenate([[path, path + 1], [path + 1, path], shortcuts], axis=1)
    feeds = subject.draw(nodes, edges, seed=3)
    whole, index = run_exactly(subject, feeds), NeighbourIndex(edges, nodes)
    axes = [spec.shape.index("nodes") for spec in contract.outputs]
    for queried in np.arange(1, 7)[:, None] * nodes // 7:
        part = index.around(queried, reach)
        inputs = restricted(contract.inputs, feeds, part, {"nodes": nodes, "edges": edges.shape[1]})
        local = run_exactly(subject, inputs)
        got = [output.take(part.queried, axis) for output, axis in zip(local, axes, strict=True)]
        if not identical(
            got, [out.take(queried, axis) for out, axis in zip(whole, axes, strict=True)]
        ):
            return False
    return True
