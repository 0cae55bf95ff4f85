"""Each `Aggregate` becomes a `Reduce` step."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import before_loops, fill_of, lies_along, product, unshaped
from gcn_export.ir.reading import dims, fed_by, made_by, operands
from gcn_export.ir.rules import Refused, rule
from gcn_export.lowering.fused.groups import Groups
from gcn_export.lowering.fused.steps import shaped, step


@rule("Aggregate")
def lower_to_kernel(
    node: ir.Node, ops: Ops, *, groups: Groups, varying: Collection[ir.Value]
) -> ir.Value:
    aggregate = Aggregate.of(node)
    if node.outputs[0] not in varying:
        raise Refused("it can be computed at export")
    if aggregate.rank > 1 or not _is_plain(aggregate, "add"):
        return _reduced(ops, aggregate, groups)
    edges = groups.of(ops, aggregate)
    weights = [] if fill_of(aggregate.x) == 1 else [_in_order(ops, edges, aggregate.x)]
    return step(ops, "Degrees", edges, *weights, shape=[aggregate.rows])


@rule("Min")
def lower_extreme(
    node: ir.Node, ops: Ops, *, groups: Groups, varying: Collection[ir.Value]
) -> ir.Value | None:
    aggregate = extreme_or_zero(node.outputs[0])
    if aggregate is None or node.outputs[0] not in varying:
        return None
    return _reduced(ops, aggregate, groups, zero_if_empty=True)


def _reduced(ops: Ops, old: Aggregate, groups: Groups, *, zero_if_empty: bool = False) -> ir.Value:
    x, weight, source, edges = old.x, old.weight, old.source, groups.of(ops, old)
    if weight is not None and len(dims(weight)) > 1:  # A gate for each column is a message too.
        shape = [dims(weight)[0], *dims(x)[1:]]
        rows = x if source is None else shaped(ops.Gather(x, source), shape)
        x, weight, source = shaped(ops.Mul(rows, weight), shape), None, None
    weights = None if weight is None or fill_of(weight) == 1 else _in_order(ops, edges, weight)
    edges = edges if source else step(ops, "ByPosition", edges)
    own = old.self_weight
    if (scale := old.source_scale) is not None:
        weights = step(ops, "AtSources", edges, scale, weights)
        own = own and (scale if fill_of(own) == 1 else product(ops, [own, scale]))
    inputs, shape = [edges, x, weights, own, old.target_scale, None, None], [old.rows, *dims(x)[1:]]
    return step(ops, "Reduce", *inputs, shape=shape, reduce=old.reduce, zero_if_empty=zero_if_empty)


def _in_order(ops: Ops, edges: ir.Value, values: ir.Value) -> ir.Value:
    return step(ops, "AtSources", step(ops, "ByPosition", edges), values)


def _is_plain(aggregate: Aggregate, reduce: str) -> bool:
    factors = (aggregate.weight, aggregate.source_scale, aggregate.target_scale)
    return aggregate.reduce == reduce and not any(
        (aggregate.source, aggregate.self_weight, *factors)
    )


def plain_behind(value: ir.Value, reduce: str) -> Aggregate | None:
    """The aggregation that gives `value`, if it just reduces a row for each edge."""
    aggregate = extreme_or_zero(value) or Aggregate.behind(value)
    return aggregate if aggregate and _is_plain(aggregate, reduce) else None


def extreme_or_zero(value: ir.Value) -> Aggregate | None:
    """The aggregation, if `value` is its maximum or minimum with 0 for the rows without edges.

    For vectors that is a choice. For rows it is a clamp between bounds that are infinite, or 0.
    """
    if choice := made_by(value, "Where"):
        mask, extremes, otherwise = operands(choice)
        vector = Aggregate.behind(extremes)
        if vector is None or vector.reduce == "add" or len(dims(value)) != 1:
            return None
        return vector if fill_of(otherwise) == 0 and _has_edges(mask, vector) else None
    below = made_by(value, "Min")
    above = fed_by(below, "Max")
    if below is None or above is None or not len(below.inputs) == len(above.inputs) == 2:
        return None
    aggregate = Aggregate.behind(operands(above)[0])
    if aggregate is None or aggregate.reduce == "add":
        return None
    for bound, infinity in ((operands(above)[1], -np.inf), (operands(below)[1], np.inf)):
        choice = made_by(unshaped(bound), "Where") if lies_along(bound, 0, aggregate.rank) else None
        if choice is None or [*map(fill_of, choice.inputs[1:])] != [infinity, 0]:
            return None
        if not _has_edges(operands(choice)[0], aggregate):
            return None
    return aggregate


def _has_edges(mask: ir.Value, aggregate: Aggregate) -> bool:
    """Whether `mask` is `degree > 0` for the aggregation's targets."""
    test = made_by(unshaped(mask), "Greater")
    if test is None or fill_of(test.inputs[1]) != 0:
        return False
    degree = unshaped(operands(test)[0])
    target: ir.Value | None = aggregate.target
    if (with_loop := made_by(degree, "Add")) and fill_of(with_loop.inputs[1]) == 1:
        degree, target = operands(with_loop)[0], before_loops(target, aggregate.rows)
    count = Aggregate.behind(degree)
    if count is None or not _is_plain(count, "add"):
        return False
    return count.target is target and fill_of(count.x) == 1
