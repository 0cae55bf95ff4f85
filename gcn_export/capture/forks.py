"""One graph for both sides of a branch on a length that depends on values, as of the largest graph.

What both sides compute stays in the main graph, where the rules can see it. The rest goes into an
`If`.
"""

from collections.abc import Hashable, Sequence

import onnx_ir as ir

from gcn_export.ir.building import Ops, fresh_name
from gcn_export.ir.marks import UNMERGED
from gcn_export.ir.reading import dims, reads, upstream

Known = dict[Hashable, Sequence[ir.Value]]


def joined(question: ir.Model, then: ir.Model, otherwise: ir.Model) -> ir.Model:
    """`question` has the inputs of the other two, and gives the condition."""
    inputs = [ir.Value(name=v.name, type=v.type, shape=v.shape) for v in then.graph.inputs]
    for own, theirs in zip(inputs, then.graph.inputs, strict=True):
        own.meta.update(theirs.meta)
    graph = ir.Graph(inputs, [], nodes=[], opset_imports=then.opset_imports, name=then.graph.name)
    graph.meta[UNMERGED] = any(side.graph.meta[UNMERGED] for side in (then, otherwise))
    named = [(value.name, value.type) for value in then.graph.outputs]
    known: Known = {}
    *sides, (condition,) = (_moved_into(graph, m.graph, known) for m in (then, otherwise, question))
    first, second = (upstream(graph, results) for results in sides)
    shared = upstream(graph, [condition]) | (first & second)
    branches = {
        "then_branch": _taken_out(graph, first - shared, sides[0]),
        "else_branch": _taken_out(graph, second - shared, sides[1]),
    }
    graph.outputs[:] = Ops(graph).node("If", [condition], branches, len(named))
    for value, (name, kind) in zip(graph.outputs, named, strict=True):
        value.name, value.type = name, kind
    then.graph = graph
    return then


def _moved_into(graph: ir.Graph, part: ir.Graph, known: Known) -> list[ir.Value]:
    """Move the nodes that `graph` does not have yet, and give what stands for the outputs."""
    same = dict(zip(part.inputs, graph.inputs, strict=True))
    results, weights = list(part.outputs), list(part.initializers.values())
    part.outputs.clear()
    part.initializers.clear()
    for value in weights:
        assert value.const_value is not None
        content = str(value.type), dims(value), value.const_value.tobytes()
        (same[value],) = known.setdefault(content, [value])
        if same[value] is value:
            value.name = fresh_name()
            graph.register_initializer(value)
    for node in list(part):
        part.remove(node)
        for reader in (node, *(n for body in _bodies(node) for n in body.all_nodes())):
            for position, read in enumerate(reader.inputs):
                reader.replace_input_with(position, read and same.get(read, read))
        outputs = known.setdefault(_identity(node), node.outputs)
        same.update(zip(node.outputs, outputs, strict=True))
        if outputs[0].producer() is node:
            for value in outputs:
                value.name = fresh_name()
            graph.append(node)
        else:
            for position in range(len(node.inputs)):
                node.replace_input_with(position, None)
    return [same[value] for value in results]


def _identity(node: ir.Node) -> Hashable:
    """A side may know a length that the other does not, and then has a node of its own."""
    if _bodies(node):
        return node
    attributes = (ir.to_proto(each).SerializeToString() for each in node.attributes.values())
    lengths = (tuple(n if isinstance(n, int) else None for n in dims(v)) for v in node.outputs)
    return node.op_type, tuple(reads(node)), *attributes, *lengths


def _bodies(node: ir.Node) -> list[ir.Graph]:
    return [a.as_graph() for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH]


def _taken_out(graph: ir.Graph, nodes: set[ir.Node], results: list[ir.Value]) -> ir.Graph:
    ordered = [node for node in graph if node in nodes]
    graph.remove(ordered)
    side = ir.Graph([], [], nodes=ordered, name="side")
    side.outputs.extend(map(Ops(side).Identity, results))
    return side
