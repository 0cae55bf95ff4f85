"""Following facts from a graph's inputs to its outputs. An operator without a rule is global."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, product

import onnx_ir as ir

from gcn_export.analysis.facts import (
    OPAQUE,
    SHARED,
    Fact,
    Global,
    Link,
    Part,
    Rows,
    is_in_order_of,
    names_edges,
    need,
)
from gcn_export.analysis.index_rules import INDEX_RULES, compress, concat
from gcn_export.analysis.row_rules import ROW_RULES, Rule, as_rows, axis_attribute, combined
from gcn_export.analysis.size_rules import SIZE_RULES
from gcn_export.ir.reading import dims, reads, same_size
from gcn_runtime.contract import (
    EDGE_ROLES,
    Contract,
    Role,
    TensorSpec,
    edge_axes,
    find_axis,
    node_sets,
)


@dataclass
class Dataflow:
    facts: dict[ir.Value, Fact]
    global_nodes: list[ir.Node] = field(default_factory=list)
    """If there are any, the facts give only the layouts: values may cross between graphs."""
    edgewise_nodes: set[ir.Node] = field(default_factory=set)
    """The global nodes that still treat each edge by itself."""

    def of(self, value: ir.Value | None) -> Fact:
        return SHARED if value is None else self.facts.get(value, SHARED)


def analyse(graph: ir.Graph, contract: Contract) -> Dataflow:
    inputs = zip(graph.inputs, contract.inputs, strict=True)
    flow = Dataflow({value: _of_input(spec, contract) for value, spec in inputs})
    places = {axis: find_axis(contract.inputs, axis) for axis in node_sets(contract.inputs)}
    nodes = {axis: dims(graph.inputs[at[0]])[at[1]] for axis, at in places.items() if at}
    edges = edge_axes(contract.inputs)
    for node in graph:
        if all(flow.of(value) is SHARED for value in reads(node)):
            continue
        if (found := _by_rule(node, flow)) is None:
            flow.global_nodes.append(node)
            found = tuple(_by_shape(value, nodes) for value in node.outputs)
            with suppress(Global):
                found = _edgewise(node, [flow.of(value) for value in node.inputs], edges) or found
                flow.edgewise_nodes.add(node)
        facts = found if isinstance(found, tuple) else (found,) * len(node.outputs)
        flow.facts.update(zip(node.outputs, facts, strict=True))
    return flow


def _by_rule(node: ir.Node, flow: Dataflow) -> Fact | tuple[Fact, ...] | None:
    facts = [flow.of(value) for value in node.inputs]
    rules: list[Rule | None] = [ROW_RULES.get(node.op_type), INDEX_RULES.get(node.op_type)]
    rules += [rule for op_types, rule in SIZE_RULES if node.op_type in op_types]
    if node.op_type == "Compress":
        rules = [partial(compress, known=flow.facts)]
    for rule in filter(None, rules if OPAQUE not in facts else ()):
        with suppress(Global):
            return rule(node, facts)
    return None


def _of_input(spec: TensorSpec, contract: Contract) -> Fact:
    named = [
        (position, axis)
        for position, axis in enumerate(spec.shape, -len(spec.shape))
        if isinstance(axis, str) and axis != "batch" and axis not in contract.fixed_sizes
    ]
    if len(named) != 1:
        return OPAQUE if named else SHARED
    (position, axis), links = named[0], _links_of(spec)
    return OPAQUE if links is None else Rows(position, (Part(axis, links=links),))


def _links_of(spec: TensorSpec) -> tuple[Link, ...] | None:
    """One for all of it, or one for each column. None if it mixes ids with other numbers."""
    ids = [each for each in spec.ids if each.axes]
    if not ids:
        return ()
    ends: list[set[str]] = [set()]
    if spec.role in EDGE_ROLES:
        vector_end = {Role.SOURCES: [{"source"}], Role.TARGETS: [{"target"}]}.get(spec.role, ends)
        ends = [{"source"}, {"target"}] if len(spec.shape) == 2 else vector_end
    if ids[0].column is None:
        axes = [each.axis for each in ids] * len(ends) if len(ids) == 1 else [None]
    else:
        is_complete = [each.column for each in ids] == [*range(int(spec.shape[spec.column_axis]))]
        axes = [each.axis for each in ids] if is_complete and len(spec.shape) == 2 else [None]
    if None in axes or spec.dtype == "float32":
        return None
    return tuple(
        Link((axis,), frozenset(end), is_batch=spec.role is Role.BATCH)
        for axis, end in zip(axes, cycle(ends))
    )


def _edgewise(node: ir.Node, facts: list[Fact], edges: list[str]) -> Rows | None:
    """Raises `Global` unless a global operator still treats each edge by itself.

    Such an operator rules out queries and packs, but not the sorting of edges. Examples are a
    look-up in an embedding of nodes, and constant edges that are appended to the caller's.
    """
    if node.op_type == "Concat":
        axis = axis_attribute(node)
        pieces = [Rows(axis, (Part("constants"),)) if f is SHARED else f for f in facts]
        return as_rows(concat(node, pieces), ids=True)
    need(node.op_type in ("Gather", "ScatterElements") and not is_in_order_of(edges, facts[0]))
    need(not any(names_edges(edges, fact) for fact in facts))
    ids, axis = as_rows(facts[1], ids=True), axis_attribute(node)
    if node.op_type == "Gather":
        return Rows(ids.axis + axis + 1, tuple(map(Part, ids.layout)))
    need(combined(facts[1:], ids=True).axis == axis)
    return None


def _by_shape(value: ir.Value, nodes: dict[str, object]) -> Fact:
    """What the shape alone says of a global operator's result, so that the analysis can go on."""
    varying = {
        axis: size
        for axis, size in enumerate(dims(value), -len(dims(value)))
        if not isinstance(size, int)
    }
    for (axis, size), (name, length) in product(varying.items(), nodes.items()):
        if len(varying) == 1 and same_size(size, length):
            return Rows(axis, (Part(name),))
    return OPAQUE if varying or value.shape is None else SHARED
