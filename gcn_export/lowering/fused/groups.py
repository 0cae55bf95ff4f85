"""One `Group` step for each list of edges, which also does the model's work on self-loops."""

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import before_loops
from gcn_export.ir.reading import (
    axis_of,
    constant,
    dims,
    downstream,
    fed_by,
    is_known_size,
    made_by,
    operands,
    same_size,
)
from gcn_export.ir.rules import rule
from gcn_export.lowering.fused.steps import step
from gcn_runtime.contract import Contract, find_axis
from gcn_runtime.engines.fused.plan import DOMAIN

_READ_POSITIONS = ("ByPosition", "Messages", "Formula")


class Groups:
    """The grouped edges of the aggregations of a graph."""

    def __init__(self, graph: ir.Graph) -> None:
        wide = [each for each in Aggregate.all_in(graph) if each.rank > 1]
        late = downstream(graph, [node.outputs[0] for node in graph if node.op_type == "Aggregate"])
        # An aggregation without sources shares the group of one that has them.
        self._sources = {a.target: a.source for a in wide if a.source and a.source not in late}
        self._made: dict[tuple[object, ...], ir.Value] = {}

    def of(self, ops: Ops, aggregate: Aggregate, *, with_loops: bool = False) -> ir.Value:
        """`with_loops` appends a loop for each row to the aggregation's own edges."""
        target, source = aggregate.target, aggregate.source or self._sources.get(aggregate.target)
        before = [before_loops(ends, aggregate.rows) for ends in (target, source or target)]
        if not with_loops and before[0] and before[1]:
            target, source, with_loops = before[0], source and before[1], True
        rows = aggregate.rows if is_known_size(aggregate.rows) else aggregate.count
        if (key := (target, source, with_loops, rows)) not in self._made:
            unfiltered = _with_own_loops(target, source)
            ends = unfiltered or (target, source or target)
            edges = step(
                ops,
                "Group",
                *ends,
                aggregate.count,
                drop_loops=bool(unfiltered),
                add_loops=with_loops,
            )
            edges.shape = ir.Shape([aggregate.rows])
            self._made[key] = edges
        return self._made[key]


def _with_own_loops(target: ir.Value, source: ir.Value | None) -> tuple[ir.Value, ir.Value] | None:
    """The `t` and `s` of the targets `t[t != s]` and the sources `s[t != s]`."""
    kept = made_by(target, "Compress")
    differ = made_by(kept.inputs[1], "Not") if kept else None
    equal = fed_by(differ, "Equal")
    if kept is None or equal is None or (targets := operands(kept)[0]) not in equal.inputs:
        return None
    sources = operands(equal)[equal.inputs[0] is targets]
    filtered = made_by(source, "Compress")
    if source is None or (filtered and operands(filtered) == [sources, kept.inputs[1]]):
        return (targets, sources) if len(dims(sources)) == 1 else None
    return None


@rule("Gather")
def view_row(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`edge_index[0]` needs no copy."""
    matrix, number = operands(node)[0], constant(node.inputs[1])
    if matrix.dtype != ir.DataType.INT64 or len(dims(matrix)) != 2 or constant(matrix) is not None:
        return None
    if axis_of(node) != 0 or number is None or number.ndim != 0:
        return None
    return ops.node("Row", [matrix], {"number": int(number)}, domain=DOMAIN)[0]


def number_edges(graph: ir.Graph) -> None:
    """Have each group record the positions of its edges, if a step reads those."""
    for node in graph:
        is_by_edge = node.op_type == "EdgeSoftmax" and len(node.inputs) == 2
        if is_by_edge or node.op_type in _READ_POSITIONS:
            group = operands(node)[0].producer()
            assert group is not None
            group.attributes.add(ir.AttrInt64("numbered", 1))


def check_edges_while_grouping(graph: ir.Graph, contract: Contract) -> set[str]:
    """Have groups check the lists that they read whole, and return the names of those."""
    specs, checked = {spec.name: spec for spec in contract.inputs}, set()
    for node in (node for node in graph if node.op_type == "Group"):
        rows = [row for ends in node.inputs[:2] if (row := made_by(ends, "Row"))]
        lists = {operands(row)[0] for row in rows}
        if {row.attributes.get_int("number") for row in rows} != {0, 1} or len(lists) != 1:
            continue
        spec = specs.get(lists.pop().name or "")
        axes = {ids.axis for ids in spec.ids} if spec and spec.shape[0] == 2 else set()
        place = find_axis(contract.inputs, axes.pop() or "") if len(axes) == 1 else None
        if (
            spec
            and place
            and same_size(dims(graph.inputs[place[0]])[place[1]], dims(node.outputs[0])[0])
        ):
            node.attributes.add(ir.AttrInt64("square", 1))
            checked.add(spec.name)
    return checked
