"""The sizes that the CUDA provider's kernels can count, and a node that refuses larger ones."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, reduce
from typing import Any

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops, fresh_name
from gcn_export.ir.reading import (
    axis_of,
    dims,
    downstream,
    is_known_size,
    is_used,
    made_by,
    operands,
)
from gcn_runtime.engines.failures import TOO_LARGE

MOST_ELEMENTS = 2**31 - 2**20
"""Kernels count in int32, and their last block overshoots."""
EXACT_IN_FLOAT32 = 2**24

# These round a count to float32 to size their launch, and have no substitute of ours. For each,
# the value whose elements it counts.
_LAUNCHED_BY_FLOAT: dict[str, Callable[[ir.Node], Any]] = {
    "ScatterND": lambda node: node.inputs[1],
    **dict.fromkeys(["OneHot", "Pad", "TopK", "Trilu"], lambda node: node.outputs[0]),
}

Shape = Sequence[Any]


def exact_up_to(shape: Shape) -> int:
    """Up to how many elements float32 holds the count of any tensor of this shape."""
    return EXACT_IN_FLOAT32 * math.gcd(_static_factor(shape), 2**7)


def refuse_larger(
    graph: ir.Graph, most: int, *, holds_messages: bool, deferred: Collection[ir.Value] = ()
) -> None:
    """Make the graph fail, in a node named `TOO_LARGE`, before a tensor has `most` elements.

    A GPU reports no bad id, but the host checks every `Reshape`. So each input is reshaped to its
    own shape, plus the excess of any tensor. Sizes that depend on values get a later check.
    """
    computed = (value for node in graph for value in node.outputs if is_used(value))
    values = [*graph.inputs, *(value for value in computed if value not in deferred)]
    bounds = _Bounds(ops := Ops(graph, scope=TOO_LARGE), values)
    uses = {value: list(value.uses()) for value in values}
    limits: dict[ir.Value, int] = {}
    for shape, end in list(_limited_shapes(graph, values, most, holds_messages)):
        if varying := tuple(size for size in bounds.origins for own in shape if own == size):
            count, limit = bounds.of_product(varying), max(end // max(_static_factor(shape), 1), 1)
            limits[count] = min(limits.get(count, limit), limit)
    late = downstream(graph, bounds.measured)
    last = [value for value in values if value in bounds.measured][-1:]
    for held_back, are_late in ((list(graph.inputs), False), (last, True)):
        if due := {count: end for count, end in limits.items() if (count in late) == are_late}:
            excess = ops.ReduceSum(ops.Div(ops.Concat(*due, axis=0), [*due.values()]))
            for value in held_back:
                _hold_back(ops, value, uses[value], excess)
    graph.sort()


class _Bounds:
    """An upper bound [1] for each varying size, if possible from the shapes of the inputs alone."""

    def __init__(self, ops: Ops, values: list[ir.Value]) -> None:
        self.ops = ops
        self.measured: list[ir.Value] = []
        """The values whose length nothing bounds in advance."""
        self.origins: dict[Any, tuple[ir.Value, int]] = {}
        for value in values:
            for axis, size in enumerate(_sizes(value)):
                if not isinstance(size, int):
                    self.origins.setdefault(size, (value, axis))
        self.of = cache(self._of)
        self.of_product = cache(lambda sizes: reduce(ops.Mul, map(self.of, sizes)))

    def _of(self, size: Any) -> ir.Value:
        if isinstance(size, int):
            return self.ops.constant([size])
        value, axis = self.origins[size]
        sizes = _at_most(value, axis)
        if sizes and all(isinstance(each, int) or each in self.origins for each in sizes):
            return reduce(self.ops.Add, map(self.of, sizes))
        self.measured += [value] * (value.producer() is not None)
        return self.ops.Shape(value, start=axis, end=axis + 1)


def _at_most(value: ir.Value, axis: int) -> list[Any]:
    """Earlier sizes whose sum bounds this axis of the value, if its operator says that any do."""
    if (node := made_by(value, "Gather")) and axis == axis_of(node):
        return list(_sizes(operands(node)[1])) if len(dims(node.inputs[1])) == 1 else []
    if (node := made_by(value, "Compress", "Coalesce", "Concat")) is None:
        return []
    parts = operands(node) if node.op_type == "Concat" else operands(node)[:1]
    has_shapes = all(len(dims(part)) == len(dims(value)) for part in parts)
    return [_sizes(part)[axis] for part in parts] if has_shapes else []


def _hold_back(
    ops: Ops, value: ir.Value, uses: Sequence[tuple[ir.Node, int]], excess: ir.Value
) -> None:
    if not dims(value):
        return
    same = ops.Reshape(value, ops.Add(ops.Shape(value), excess), allowzero=1)
    same.shape, same.type = value.shape, value.type
    for node, place in uses:
        node.replace_input_with(place, same)
    if value.is_graph_output() and value.producer() is not None:
        value.name, same.name = fresh_name(), value.name
        ops.graph.outputs[:] = [same if each is value else each for each in ops.graph.outputs]


def _limited_shapes(
    graph: ir.Graph, values: list[ir.Value], most: int, holds_messages: bool
) -> Iterator[tuple[Shape, int]]:
    for value in values:
        yield _sizes(value), most
    for each in Aggregate.all_in(graph) if holds_messages else ():
        yield (*_sizes(each.target), *_sizes(each.x)[1:]), most
    for node in graph.all_nodes():
        if counted := _LAUNCHED_BY_FLOAT.get(node.op_type):
            shape = _sizes(counted(node))
            yield shape, min(most, exact_up_to(shape))


def _sizes(value: ir.Value) -> Shape:
    """A length that has no name is known by its place."""
    if isinstance(value.type, ir.SequenceType):
        return []
    return [s if is_known_size(s) else (value, axis) for axis, s in enumerate(dims(value))]


def _static_factor(shape: Shape) -> int:
    return math.prod(size for size in shape if isinstance(size, int))
