"""Operators on sizes.

A count of rows may set the shape of a tensor, as in `zeros(n)`. Used as a value, as in `x / n`, it
would change in a query or a pack, and so is global.
"""

from dataclasses import replace

import onnx_ir as ir

from gcn_export.analysis.facts import (
    SHARED,
    Counts,
    Fact,
    Global,
    Layout,
    Length,
    Lengths,
    Link,
    Part,
    Rows,
    need,
)
from gcn_export.analysis.index_rules import sliced_axes
from gcn_export.analysis.row_rules import Facts, Rule, as_rows, numbers, only_rows, rank_of
from gcn_export.ir.reading import constant, dims, operands


def shape(node: ir.Node, facts: Facts) -> Fact:
    need(isinstance(facts[0], Rows))
    rows = as_rows(facts[0], ids=True)
    entries: list[Length | None] = [None] * rank_of(node.inputs[0])
    entries[rows.axis] = Length(rows.layout)
    if node.op_type == "Size":
        return Lengths((entries[0] if len(entries) == 1 else Length(),))
    return _lengths(entries[node.attributes.get_int("start") : node.attributes.get_int("end")])


def rearrange(node: ir.Node, facts: Facts) -> Fact:
    """Picking and joining the entries of shapes."""
    if node.op_type == "Concat":
        pieces = map(_entries, operands(node), facts, strict=True)
        return _lengths([entry for piece in pieces for entry in piece])
    need(all(fact is SHARED for fact in facts[1:]))
    entries = _entries(operands(node)[0], facts[0])
    if node.op_type == "Gather":
        return _lengths([entries[position] for position in numbers(node, 1)])
    if node.op_type == "Slice":
        need(len(operands(node)) < 5 or numbers(node, 4) == [1])
        return _lengths(entries[numbers(node, 1)[0] : numbers(node, 2)[0]])
    return facts[0]


def arithmetic(node: ir.Node, facts: Facts) -> Fact:
    """`n + 1` is a known length. Any other arithmetic on sizes gives a length of unknown rows."""
    need(node.outputs[0].dtype == ir.DataType.INT64)
    entries = list(map(_entries, operands(node), facts, strict=False))
    need(all(len(each) == 1 for each in entries))
    lengths = [length for (length,) in entries if length is not None]
    added = [array for array in map(constant, node.inputs) if array is not None]
    if added and (node.op_type == "Add" or (node.op_type == "Sub" and facts[1] is SHARED)):
        step = added[0].item() * (-1 if node.op_type == "Sub" else 1)
        return Lengths((replace(lengths[0], offset=lengths[0].offset + step),))
    return Lengths((Length(),))


def fill(node: ir.Node, facts: Facts) -> Fact:
    """`ConstantOfShape`, `Expand` and `Tile`: rows that are all alike, or rows made wider."""
    value, sizes = (SHARED, *facts)[-2:]
    if sizes is SHARED:
        rows = as_rows(value, ids=True)
        need(node.op_type == "Expand" or numbers(node, 1)[rows.axis] == 1)
        need(all(len(part.links) <= 1 for part in rows.parts))
        return rows
    entries = _entries(operands(node)[-1], sizes)
    varying = [(axis, length) for axis, length in enumerate(entries, -len(entries)) if length]
    need(len(varying) == 1)
    axis, length = varying[0]
    if value is SHARED:
        need(node.op_type != "Tile" or dims(node.inputs[0])[axis:][:1] == (1,))
        return Rows(axis, tuple(map(Part, (None,) if length.offset else length.layout)))
    rows = as_rows(value, ids=True)
    need(node.op_type == "Expand" and rows.axis == axis)
    need(all(len(part.links) <= 1 for part in rows.parts))
    return rows


def arange(node: ir.Node, facts: Facts) -> Fact:
    (length,) = _entries(operands(node)[1], facts[1])
    need(numbers(node, 0) == [0] and numbers(node, 2) == [1])
    if length is None or length.offset or None in length.layout:
        raise Global
    parts = (
        Part(space, links=(Link(length.layout, None, number),))
        for number, space in enumerate(length.layout)
    )
    return Rows(-1, tuple(parts))


def leading_rows(node: ir.Node, facts: Facts) -> Fact:
    """`x[: len(x)]`. A scatter does this too, to read only as much of its source as it has ids."""
    rows = only_rows([*facts[:2], *facts[3:]], ids=True)
    axes, steps = sliced_axes(node)
    cuts = dict(zip(axes, _entries(operands(node)[2], facts[2]), strict=True))
    need(cuts.pop(rows.axis, None) == Length(rows.layout) and not any(cuts.values()))
    need(set(numbers(node, 1)) == {0} and set(steps) == {1})
    need(all(len(part.links) <= 1 for part in rows.parts))
    return rows


def count_of_graphs(node: ir.Node, facts: Facts) -> Fact:
    """`batch.max() + 1`, `batch[-1] + 1`, and the length that `bincount` gives its result."""
    first = facts[0]
    graphs = _graphs_of(first)
    is_batch = graphs is not None
    if node.op_type == "Add":
        layouts = {link.layout for part in as_rows(first, ids=True).parts for link in part.links}
        need(len(layouts) == 1 and facts[1] is SHARED and numbers(node, 1) == [1])
        return Counts(layouts.pop(), is_batch)
    if graphs is not None:
        need(node.op_type == "ReduceMax" or (node.op_type == "Gather" and numbers(node, 1) == [-1]))
        return Lengths((Length(graphs, -1),))
    if not isinstance(first, Counts):
        raise Global
    if node.op_type == "ReduceMax":
        need(first.is_tight)
        return Lengths((Length(first.layout),))
    need(node.op_type == "Concat" and len(facts) == 2)
    if facts[1] == Lengths((Length(first.layout),)):
        return replace(first, is_tight=True)
    need(numbers(node, 1) == [0])
    return first


def _graphs_of(fact: Fact) -> Layout | None:
    """The space that it numbers, if it is a whole `batch`."""
    match fact:
        case Rows(-1, (Part(str(), _, (Link(layout, is_batch=True),)),)):
            return layout
    return None


def _entries(value: ir.Value, fact: Fact) -> list[Length | None]:
    if isinstance(fact, Lengths):
        return list(fact.entries)
    need(fact is SHARED and rank_of(value) <= 1 and all(isinstance(n, int) for n in dims(value)))
    return [None] * (dims(value) or (1,))[0]


def _lengths(entries: list[Length | None]) -> Fact:
    return Lengths(tuple(entries)) if any(entries) else SHARED


SIZE_RULES: list[tuple[tuple[str, ...], Rule]] = [
    (("Shape", "Size"), shape),
    (("Concat", "Gather", "Slice", "Reshape", "Squeeze", "Unsqueeze"), rearrange),
    (("Add", "Sub", "Mul", "Max", "Min", "Abs"), arithmetic),
    (("ConstantOfShape", "Expand", "Tile"), fill),
    (("Range",), arange),
    (("Slice",), leading_rows),
    (("Add", "ReduceMax", "Gather", "Concat"), count_of_graphs),
]
