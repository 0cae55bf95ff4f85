"""Self-loops appended to the edges become `+ x`, which leaves the edges in the caller's order."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import before_loops, factors_of, fill_of, product
from gcn_export.ir.reading import dims, made_by, operands, same_size, used_once
from gcn_export.ir.rules import Refused, rule


@rule("Aggregate")
def split_off_self_loops(node: ir.Node, ops: Ops) -> ir.Value | None:
    old = Aggregate.of(node)
    target = before_loops(old.target, old.rows)
    if target is None or old.self_weight is not None:
        return None
    old.require_linear()
    if old.rank == 1 and old.source is None and old.weight is None:  # A degree.
        of_edges, of_loops = _split(ops, old.x, target, old.rows)
        return ops.Add(replace(old, x=of_edges, target=target).emit(ops), of_loops)
    source = before_loops(old.source, old.rows)
    if source is None or not same_size(dims(old.x)[0], old.rows):
        raise Refused("the appended edges do not start where they end")
    weight, own = (
        _split(ops, old.weight, target, old.rows) if old.weight else (None, ops.constant(1.0))
    )
    weight = None if fill_of(weight) == 1 else weight
    return replace(old, source=source, target=target, weight=weight, self_weight=own).emit(ops)


@rule("Add")
def absorb_own_features(node: ir.Node, ops: Ops) -> ir.Value | None:
    """`aggregate(x) + (1 + eps) * x`, as in GIN, is an aggregation with self-loops."""
    for neighbours, own in (operands(node), operands(node)[::-1]):
        old = Aggregate.behind(neighbours)
        if old is None or old.source is None or not same_size(dims(old.x)[0], old.rows):
            continue
        factors = [own] if own is old.x else factors_of(own)
        scalars: list[ir.Value | None] = [f for f in factors if f.shape in ((), (1,))]
        if [f for f in factors if f not in scalars] != [old.x]:
            continue
        old.require_linear()
        if old.source_scale or old.target_scale or old.self_weight:
            raise Refused("the aggregation has scalings or self-loops already")
        if not used_once(neighbours):
            raise Refused("the sum is also used without the node's own features")
        return replace(old, self_weight=product(ops, scalars) or ops.constant(1.0)).emit(ops)
    return None


def _split(ops: Ops, values: ir.Value, edges: ir.Value, nodes: object) -> tuple[ir.Value, ir.Value]:
    """The entries of `values` for `edges`, and those for the loops that follow them."""
    joined = made_by(values, "Concat")
    if joined and len(joined.inputs) == 2 and same_size(dims(joined.inputs[1])[0], nodes):
        of_edges, of_loops = operands(joined)
    elif fill_of(values) is not None:
        of_edges = of_loops = values
    else:
        of_edges = ops.Slice(values, [0], ops.length(edges))
        of_loops = ops.Slice(values, ops.length(edges), [np.iinfo(np.int64).max])
        of_loops.shape = ir.Shape([nodes])  # type: ignore[list-item]
    if (fill := fill_of(of_edges)) is not None:
        of_edges = ops.full(ops.length(edges), np.float32(fill))
    if (fill := fill_of(of_loops)) is not None:
        of_loops = ops.constant(fill)
    of_edges.shape, of_edges.type, of_loops.type = edges.shape, values.type, values.type
    return of_edges, of_loops
