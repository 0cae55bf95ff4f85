"""`zeros.scatter_add(0, target.expand_as(m), m)`, with `m = w * x[source]`, becomes `Aggregate`.

Capture has already brought `index_add`, `index_put`, `scatter_reduce` and sparse products to this
form. A scatter that does not fit stays as it is, which is slower and just as right.
"""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.patterns import (
    as_vector,
    factors_of,
    fill_of,
    lies_along,
    product,
    unexpanded,
)
from gcn_export.ir.reading import axis_of, dims, made_by, operands, same_shape
from gcn_export.ir.rules import Refused, rule
from gcn_export.passes.magnitudes import is_moderate

_COMBINERS = {"add": ("Add", 0.0), "max": ("Max", -np.inf), "min": ("Min", np.inf)}


@rule("ScatterElements")
def recognise_aggregate(node: ir.Node, ops: Ops) -> ir.Value | None:
    reduce = node.attributes.get_string("reduction", "none")
    if reduce not in _COMBINERS or node.outputs[0].dtype != ir.DataType.FLOAT:
        raise Refused("it is no sum, maximum or minimum of floats")
    start, index, messages = operands(node)
    shape = dims(node.outputs[0])
    axis, rank = node.attributes.get_int("axis", 0) % max(len(shape), 1), len(shape)
    is_one_edge = dims(index)[axis:][:1] == (1,) and set(dims(unexpanded(index))) <= {1}
    if not (lies_along(index, axis, rank) or is_one_edge):
        raise Refused("each element has a target of its own")
    if not same_shape(_without(dims(messages), axis), _without(shape, axis)):
        raise Refused("the messages cover only some of the columns")

    target = as_vector(ops, index)
    rows = Aggregate(messages, target, _count(ops, start, axis), reduce=reduce, rows=shape[axis])
    if rank > 1 and reduce == "add" and (fill := fill_of(messages)) is not None:
        result = _counted(ops, rows, fill, start, axis)
    else:
        rows = _with_gather(ops, rows, axis)
        nodes_first = [axis, *_without(tuple(range(rank)), axis)]
        result = replace(rows, x=_transposed(ops, rows.x, nodes_first)).emit(ops)
        result = _transposed(ops, result, np.argsort(nodes_first).tolist())
    combiner, neutral = _COMBINERS[reduce]
    return result if fill_of(start) == neutral else ops.node(combiner, [start, result], {})[0]


def _with_gather(ops: Ops, aggregate: Aggregate, axis: int) -> Aggregate:
    """Take the gather and the weights out of the messages, so that they are never built."""
    messages, rank = aggregate.x, aggregate.rank
    factors = _factors(ops, messages)
    gathers = [factor for factor in factors if _gathers_rows(factor, axis, messages)]
    if rank == 1 or not gathers:
        return aggregate
    factors.remove(gathers[0])
    x, source = operands(gathers[0].producer())  # type: ignore[arg-type]
    if all(lies_along(factor, axis, rank) for factor in factors):
        weight = product(ops, [as_vector(ops, factor) for factor in factors])
    elif (
        axis == 0
        and len(factors) == 1
        and len(dims(factors[0])) == rank
        and dims(factors[0])[0] != 1
    ):
        weight = factors[0]
    else:
        return aggregate
    return replace(aggregate, x=x, source=source, weight=weight)


def _factors(ops: Ops, messages: ir.Value) -> list[ir.Value]:
    division = made_by(messages, "Div")
    if division is None or not is_moderate(operands(division)[1]):
        return factors_of(messages)
    dividend, divisor = operands(division)
    inverse = ops.Reciprocal(divisor)
    inverse.shape, inverse.type = divisor.shape, divisor.type
    return [*factors_of(dividend), inverse]


def _gathers_rows(value: ir.Value, axis: int, messages: ir.Value) -> bool:
    node = made_by(value, "Gather")
    return (
        node is not None
        and axis_of(node) == axis
        and len(dims(node.inputs[1])) == 1
        and dims(node.inputs[1]) != (1,)
        and same_shape(_without(dims(node.inputs[0]), axis), _without(dims(messages), axis))
    )


def _counted(ops: Ops, aggregate: Aggregate, fill: float, start: ir.Value, axis: int) -> ir.Value:
    """Every column of a scattered constant is the same, so one is enough."""
    per_edge = ops.full(ops.length(aggregate.target), np.float32(fill))
    per_edge.shape, per_edge.dtype = aggregate.target.shape, ir.DataType.FLOAT
    column = [-1 if position == axis else 1 for position in range(aggregate.rank)]
    counts = ops.Reshape(replace(aggregate, x=per_edge).emit(ops), column)
    counts.shape = ir.Shape([aggregate.rows if size == -1 else 1 for size in column])
    counts.dtype = ir.DataType.FLOAT
    return ops.Expand(counts, _shape(ops, start))


def _count(ops: Ops, start: ir.Value, axis: int) -> ir.Value:
    length = ops.length(start, axis)
    shape = made_by(length, "Shape")
    if shape is None or shape.inputs[0] is not start:
        return length
    return ops.Slice(_shape(ops, start), [axis], [axis + 1])


def _shape(ops: Ops, value: ir.Value) -> ir.Value:
    """The shape of `value`, without building a tensor of zeros only to measure it."""
    if node := made_by(value, "ConstantOfShape"):
        return operands(node)[0]
    if (node := made_by(value, "Expand")) and node.inputs[0].shape == ():  # type: ignore[union-attr]
        return operands(node)[1]
    return ops.Shape(value)


def _transposed(ops: Ops, value: ir.Value, order: list[int]) -> ir.Value:
    if order == sorted(order):
        return value
    result = ops.Transpose(value, perm=order)
    result.shape, result.type = ir.Shape([dims(value)[axis] for axis in order]), value.type
    return result


def _without(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return shape[:axis] + shape[axis + 1 :]
