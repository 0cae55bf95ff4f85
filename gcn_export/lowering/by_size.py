"""One file for all sizes: the model in each lowering over shared weights, and `If`s that pick one.

Tiles cost some hundred operators, more than a molecule is worth. A choice at the top is cheaper
than one in each layer, and OpenVINO miscomputes some operators that follow an `If`.
"""

from functools import reduce

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.lowering import costs
from gcn_runtime.contract import Contract, edge_axes, find_axis


def choose_by_size(
    contract: Contract, widths: list[int], plain: ir.Graph, tiled: ir.Graph, dense: ir.Graph | None
) -> ir.Graph:
    """`dense` has one more output, which is false if the plain lowering must take over."""
    inputs = [ir.Value(name=v.name, type=v.type, shape=v.shape) for v in plain.inputs]
    graph = ir.Graph(inputs, [], nodes=[], opset_imports=plain.opset_imports, name=plain.name)
    ops = Ops(graph)
    lists = [_length(ops, contract, inputs, axis) for axis in edge_axes(contract.inputs)]
    edges = reduce(ops.Max, filter(None, lists)) if lists else ops.Size(inputs[0])
    larger = _branch(tiled, "tiled", inputs)
    if dense is not None:
        checked = _or_else(_branch(dense, "dense", inputs), _branch(plain, "not_finite", inputs))
        choice = ir.Graph([], [], nodes=[], name="dense_or_tiled")
        nodes = _length(Ops(choice), contract, inputs, "nodes")
        pays = _dense_pays(Ops(choice), nodes, edges, widths)
        larger = _ending_in_if(choice, pays, checked, larger)
    limit = costs.most_edges_for_scatter(widths, or_dense=dense is not None)
    _ending_in_if(graph, ops.Greater(edges, [limit]), larger, _branch(plain, "plain", inputs))
    for value, result in zip(graph.outputs, plain.outputs, strict=True):
        value.name, value.type = result.name, result.type
    return graph


def _length(ops: Ops, contract: Contract, inputs: list[ir.Value], axis: str) -> ir.Value | None:
    place = find_axis(contract.inputs, axis)
    return place and ops.Shape(inputs[place[0]], start=place[1], end=place[1] + 1)


def _dense_pays(ops: Ops, nodes: ir.Value | None, edges: ir.Value, widths: list[int]) -> ir.Value:
    without_edges, per_edge = costs.entries_worth_tiles(widths)
    affordable = ops.Add(ops.Mul(edges, [per_edge]), [without_edges])
    return ops.Less(ops.Mul(nodes, nodes), ops.Min(affordable, [costs.MOST_DENSE_ENTRIES]))


def _branch(graph: ir.Graph, name: str, inputs: list[ir.Value]) -> ir.Graph:
    """A copy of `graph` that reads the `inputs` of the graph around it."""
    branch = graph.clone()
    branch.name = name
    for own, outer in zip(list(branch.inputs), inputs, strict=True):
        own.replace_all_uses_with(outer)
    branch.inputs.clear()
    for value in branch.outputs:
        value.name = f"{name}/{value.name}"
    return branch


def _or_else(attempt: ir.Graph, fallback: ir.Graph) -> ir.Graph:
    *results, is_trusted = attempt.outputs
    keep = ir.Graph([], [], nodes=[], name="finite")
    keep.outputs.extend(map(Ops(keep).Identity, results))
    return _ending_in_if(attempt, is_trusted, keep, fallback)


def _ending_in_if(
    graph: ir.Graph, condition: ir.Value, then: ir.Graph, otherwise: ir.Graph
) -> ir.Graph:
    branches = {"then_branch": then, "else_branch": otherwise}
    graph.outputs[:] = Ops(graph).node("If", [condition], branches, len(then.outputs))
    return graph
