"""Wide values that are computed for each edge, and that therefore never exist for all at once.

They are *deferred*: whoever reads one computes just the rows that it needs. An aggregation does so
for a tile's edges. A step that narrows the rows, as to attention scores, runs over chunks of edges.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.operators import REDUCTIONS
from gcn_export.ir.reading import dims, made_by, same_size
from gcn_export.ir.row_steps import on_other_rows, row_inputs, row_width
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering.rows import stretched

WIDE = 16
MOST_READERS = 2  # Each computes its rows anew. Plain look-ups are worth it for any number.

Deferred = Collection[ir.Value]


def defer_messages(graph: ir.Graph, node_counts: list[object], chunk: int) -> Deferred:
    """Rewrite the graph so that only aggregations still read deferred values, and return those.

    Other readers get about `chunk` numbers at a time.
    """
    multiply_out_wide_weights.apply(graph)
    deferred = deferrable(graph, node_counts, _aggregates_rows)
    narrow_in_chunks.apply(graph, deferred=deferred, size=chunk)
    return deferred


def rows_at(ops: Ops, value: ir.Value, edges: ir.Value, deferred: Deferred) -> ir.Value:
    """`value[edges]`, computed from only those rows of what it is made of."""
    known: dict[ir.Value, ir.Value] = {}

    def rows_of(each: ir.Value) -> ir.Value:
        if each not in known:
            node = each.producer()
            if node is not None and (each is value or each in deferred):
                parts = {v: rows_of(v) for v in row_inputs(node)}
                if node.op_type == "Mul":
                    parts = {v: stretched(ops, part, v, each) for v, part in parts.items()}
                known[each] = on_other_rows(ops, node, parts)
            else:
                known[each] = (ops.GatherElements if len(dims(each)) == 1 else ops.Gather)(
                    each, edges
                )
        return known[each]

    return rows_of(value)


def widest_row(value: ir.Value, deferred: Deferred) -> int:
    pending, seen = [value], {value}
    while pending:
        found = {v for v in row_inputs(pending.pop().producer()) if v in deferred} - seen
        pending += found
        seen |= found
    return max(map(row_width, seen))


def deferrable(
    graph: ir.Graph, node_counts: list[object], reduces: Callable[[ir.Node, int], bool]
) -> set[ir.Value]:
    """`reduces` says whether a node takes its input at some place a few edges at a time."""
    readers: dict[ir.Value, set[ir.Node]] = {}
    for node in reversed(graph):
        value = node.outputs[0]
        if row_width(value) < WIDE or value.is_graph_output() or not row_inputs(node):
            continue
        if any(same_size(dims(value)[0], count) for count in node_counts):
            continue
        found = [
            {use} if reduces(use, place) else _readers_through(use, place, readers)
            for use, place in value.uses()
        ]
        everyone = set().union(*filter(None, found))
        if None not in found and everyone and (len(everyone) <= MOST_READERS or _is_look_up(value)):
            readers[value] = everyone
    return set(readers)


def _aggregates_rows(node: ir.Node, place: int) -> bool:
    return (node.op_type, place) == ("Aggregate", 0) and Aggregate.of(node).source is None


def _readers_through(
    use: ir.Node, place: int, readers: dict[ir.Value, set[ir.Node]]
) -> set[ir.Node] | None:
    """The nodes that would compute rows of a value for one use. None if that needs them all."""
    if use.inputs[place] not in row_inputs(use) or (
        use.op_type == "Gather" and place == 0 and row_width(use.inputs[1])
    ):
        return None
    return readers.get(use.outputs[0], {use} if row_width(use.outputs[0]) < WIDE else None)


def _is_look_up(value: ir.Value) -> bool:
    return made_by(value, "Gather") is not None


def _count(ops: Ops, value: ir.Value, deferred: Deferred) -> ir.Value:
    while value in deferred:
        value = row_inputs(value.producer())[0]
    return ops.length(value)


@rule("Aggregate")
def multiply_out_wide_weights(node: ir.Node, ops: Ops) -> ir.Value | None:
    """A gate `sigmoid(k[i] + q[j]) * v[j]` has a weight for each column, which is a message too."""
    old = Aggregate.of(node)
    if old.source is None or old.weight is None or row_width(old.weight) < WIDE:
        return None
    if not row_inputs(old.weight.producer()):
        raise Refused("the weights are not computed edge by edge")
    gathered = ops.Gather(old.x, old.source)
    messages = ops.Mul(gathered, old.weight)
    for value in (gathered, messages):
        value.shape, value.type = ir.Shape([dims(old.weight)[0], *dims(old.x)[1:]]), old.x.type
    return replace(old, x=messages, source=None, weight=None).emit(ops)


@rule("Gemm", "MatMul", "Gather", "Slice", *REDUCTIONS)
def narrow_in_chunks(node: ir.Node, ops: Ops, *, deferred: Deferred, size: int) -> ir.Value | None:
    """All chunks have one length, so that a loop can stack them. The last may repeat an edge."""
    result, wide = node.outputs[0], [value for value in row_inputs(node) if value in deferred]
    if result in deferred or not wide:
        return None
    edges = ops.Squeeze(_count(ops, wide[0], deferred), [0])
    chunks = ops.Add(ops.Div(edges, max(size // max(widest_row(result, deferred), 32), 1)), 1)
    length = ops.Div(ops.Add(edges, ops.Sub(chunks, 1)), chunks)
    first, last = ops.Range(0, length, 1), ops.Sub(edges, 1)

    def chunk(ops: Ops, number: ir.Value) -> ir.Value:
        return rows_at(
            ops, result, ops.Min(ops.Add(first, ops.Mul(number, length)), last), deferred
        )

    rows = ops.Reshape(ops.stack(chunks, chunk), [-1, *dims(result)[1:]])
    return ops.Slice(rows, [0], ops.Unsqueeze(edges, [0]))
