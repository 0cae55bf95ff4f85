"""Operators that leave the varying axis alone, and so act on each row by itself.

A rule takes a node and the facts about its inputs, and gives the fact about its outputs, or raises
`Global`. At least one input is not `SHARED`, and none is `OPAQUE`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import onnx_ir as ir

from gcn_export.analysis.facts import SHARED, Fact, Global, Link, Part, Rows, need
from gcn_export.ir.operators import ELEMENTWISE, REDUCTIONS
from gcn_export.ir.reading import constant, dims

Facts = Sequence[Fact]
Rule = Callable[[ir.Node, Facts], Fact | tuple[Fact, ...]]


def rank_of(value: ir.Value | None) -> int:
    need(value is not None and value.shape is not None)
    return len(dims(value))


def from_end(axes: Iterable[Any], value: ir.Value | None) -> list[int]:
    return [int(axis) if axis < 0 else int(axis) - rank_of(value) for axis in axes]


def axis_attribute(node: ir.Node, default: int = 0) -> int:
    return from_end([node.attributes.get_int("axis", default)], node.inputs[0])[0]


def numbers(node: ir.Node, position: int) -> list[int]:
    """The constant input at `position`, such as a list of axes."""
    array = constant((*node.inputs, *[None] * position)[position])
    if array is None:
        raise Global
    return [int(number) for number in array.flat]


def as_rows(fact: Fact, *, ids: bool = False) -> Rows:
    """Ids are numbered anew in a pack or a query, so only rules that expect them may see them."""
    if not isinstance(fact, Rows) or (fact.holds_ids and not ids):
        raise Global
    return fact


def only_rows(facts: Facts, *, ids: bool = False) -> Rows:
    """The first input, if the others are the same for every graph."""
    need(all(fact is SHARED for fact in facts[1:]))
    return as_rows(facts[0], ids=ids)


def combined(facts: Facts, *, ids: bool = False) -> Rows:
    """Rows computed from the matching rows of `facts`."""
    rows = [as_rows(fact, ids=ids) for fact in facts if fact is not SHARED]
    first, *others = [each for each in rows if each.layout != (None,)] or rows
    need(all(each.axis == first.axis for each in rows))
    need(all(each.layout == first.layout for each in others))
    parts = (
        Part(part.space, part.depth).deepened(*(each.parts[n].depth for each in others))
        for n, part in enumerate(first.parts)
    )
    return Rows(first.axis, tuple(parts))


def elementwise(node: ir.Node, facts: Facts) -> Fact:
    return combined(facts)


def equal(node: ir.Node, facts: Facts) -> Fact:
    """Two ids of one space stay equal, or unequal, under any numbering."""
    if not any(isinstance(fact, Rows) and fact.holds_ids for fact in facts):
        return combined(facts)
    parts = [part for fact in facts for part in as_rows(fact, ids=True).parts]
    need(all(part.links for part in parts))
    need(len({link.layout for part in parts for link in part.links}) == 1)
    return combined(facts, ids=True)


def cast(node: ir.Node, facts: Facts) -> Fact:
    is_index = node.outputs[0].dtype in (ir.DataType.INT64, ir.DataType.INT32)
    return facts[0] if is_index or facts[0] is SHARED else as_rows(facts[0])


def reshape(node: ir.Node, facts: Facts) -> Fact:
    """The rows stay whole if as many elements lie before and after their axis as did."""

    def sides(shape: tuple[Any, ...], axis: int) -> list[Any]:
        return [
            (math.prod(n for n in side if isinstance(n, int)), [n for n in side if _varies(n)])
            for side in (shape[:axis], shape[axis:][1:])
        ]

    rows, before, after = as_rows(facts[0], ids=True), dims(node.inputs[0]), dims(node.outputs[0])
    need(before and (before == after or all(len(part.links) <= 1 for part in rows.parts)))
    need(all(size.value is not None for _, sizes in sides(before, rows.axis) for size in sizes))
    for axis in range(-len(after), 0):
        if _varies(after[axis]) and sides(after, axis) == sides(before, rows.axis):
            return replace(rows, axis=axis)
    raise Global


def transpose(node: ir.Node, facts: Facts) -> Fact:
    rows, rank = only_rows(facts, ids=True), rank_of(node.inputs[0])
    order = list(node.attributes.get_ints("perm", range(rank)[::-1]))
    return replace(rows, axis=order.index(rows.axis % rank) - rank)


def reduce(node: ir.Node, facts: Facts) -> Fact:
    rows = only_rows(facts)
    if node.op_type.startswith("Arg"):
        axes = [axis_attribute(node)]
    else:
        axes = from_end(numbers(node, 1), node.inputs[0])
    need(axes and rows.axis not in axes)
    dropped = [] if node.attributes.get_int("keepdims", 1) else axes
    return replace(rows, axis=rows.axis + sum(axis > rows.axis for axis in dropped))


def along(axes_of: Callable[[ir.Node], Iterable[int]]) -> Rule:
    """The rule for an operator that keeps its rank and mixes values along `axes_of(node)` only."""

    def rule(node: ir.Node, facts: Facts) -> Fact:
        rows = only_rows(facts)
        need(rows.axis not in from_end(axes_of(node), node.inputs[0]))
        return rows

    return rule


def _padded_axes(node: ir.Node) -> list[int]:
    pads, rank = numbers(node, 1), rank_of(node.inputs[0])
    need(len(node.inputs) < 4)
    return [axis for axis in range(rank) if pads[axis] or pads[rank + axis]]


def _convolved_axes(node: ir.Node) -> list[int]:
    """The channels, and each axis along which the window is more than one row."""
    kernel = node.attributes.get_ints("kernel_shape") or dims(node.inputs[1])[2:]
    strides = node.attributes.get_ints("strides", [1] * len(kernel))
    pads = node.attributes.get_ints("pads", [0] * 2 * len(kernel))
    need(kernel and len(node.outputs) == 1)  # A second output numbers places across all rows.
    windows = zip(kernel, strides, pads, pads[len(kernel) :], strict=False)
    return [1, *(axis for axis, window in enumerate(windows, 2) if window != (1, 1, 0, 0))]


def product(node: ir.Node, facts: Facts) -> Fact:
    """`MatMul` and `Gemm`, if the sum does not run over the rows."""
    need(not node.attributes.get_int("transA"))
    left, right, *bias = facts
    ranks = [rank_of(value) for value in node.inputs[:2]]
    if node.attributes.get_int("transB") and isinstance(right, Rows):
        right = replace(right, axis=-3 - right.axis)
    for fact, summed in ((left, -1), (right, -min(ranks[1], 2))):
        need(fact is SHARED or as_rows(fact).axis != summed)
    need(ranks[0] > 1)
    rows = combined([left, right, *bias])
    return replace(rows, axis=rows.axis + (ranks[1] == 1))


def recurrence(node: ir.Node, facts: Facts) -> tuple[Fact, ...]:
    """An RNN whose batch is the rows, which all its tensors have on their last axis but one."""
    rows = combined([facts[0], *facts[5:7]])
    need(rows.axis == -2 and not node.attributes.get_int("layout"))
    need(all(fact is SHARED for fact in (*facts[1:5], *facts[7:])))
    return (rows,) * len(node.outputs)


def with_columns(rows: Rows, choose: Callable[[tuple[Link, ...]], Sequence[Link]]) -> Rows:
    """`rows` after `choose` has picked among the columns of a matrix of ids."""
    parts = (
        replace(part, links=tuple(choose(part.links))) if len(part.links) > 1 else part
        for part in rows.parts
    )
    return replace(rows, parts=tuple(parts))


def split(node: ir.Node, facts: Facts) -> tuple[Fact, ...]:
    rows, axis = only_rows(facts, ids=True), axis_attribute(node)
    need(axis != rows.axis)
    pieces, start = [], 0
    for output in node.outputs:
        if any(len(part.links) > 1 for part in rows.parts):
            need(rank_of(output) and not _varies(dims(output)[axis]))
            columns = slice(start, start := start + dims(output)[axis])
            pieces.append(with_columns(rows, lambda links, at=columns: links[at]))  # type: ignore[misc]
        else:
            pieces.append(rows)
    return tuple(pieces)


def _varies(size: Any) -> bool:
    return not isinstance(size, int)


def _all_but_the_first(node: ir.Node) -> range:
    return range(1, rank_of(node.inputs[0]))


ROW_RULES: dict[str, Rule] = {
    **dict.fromkeys(ELEMENTWISE, elementwise),
    **dict.fromkeys(["Reshape", "Squeeze", "Unsqueeze", "Flatten"], reshape),
    **dict.fromkeys([*REDUCTIONS, "ArgMax", "ArgMin"], reduce),
    **dict.fromkeys(["MatMul", "Gemm"], product),
    **dict.fromkeys(["RNN", "GRU", "LSTM"], recurrence),
    **dict.fromkeys(["Cast", "CastLike"], cast),
    **dict.fromkeys(
        ["Softmax", "LogSoftmax", "TopK", "LpNormalization"],
        along(lambda node: [axis_attribute(node, -1)]),
    ),
    **dict.fromkeys(["Conv", "MaxPool", "AveragePool"], along(_convolved_axes)),
    **dict.fromkeys(
        ["InstanceNormalization", "GlobalAveragePool", "GlobalMaxPool"], along(_all_but_the_first)
    ),
    "BatchNormalization": along(
        lambda node: (
            range(rank_of(node.inputs[0])) if node.attributes.get_int("training_mode") else [1]
        )
    ),
    "LayerNormalization": along(lambda node: range(axis_attribute(node, -1), 0)),
    "CumSum": along(lambda node: numbers(node, 1)),
    "Trilu": along(lambda node: [-2, -1]),
    "Pad": along(_padded_axes),
    "Identity": lambda node, facts: facts[0],
    "Equal": equal,
    "Transpose": transpose,
    "Split": split,
}
