"""Operators that gather, join and scatter rows. With edge ids, these pass messages."""

from dataclasses import replace

import onnx_ir as ir

from gcn_export.analysis.facts import SHARED, Fact, Kept, Link, Part, Rows, need
from gcn_export.analysis.row_rules import (
    Facts,
    Rule,
    as_rows,
    axis_attribute,
    combined,
    from_end,
    numbers,
    only_rows,
    rank_of,
    with_columns,
)
from gcn_export.ir.reading import dims, made_by, operands
from gcn_runtime.contract import MAX_LENGTH

BOTH_ENDS = frozenset({"source", "target"})


def gather(node: ir.Node, facts: Facts) -> Fact:
    (table, index), axis, rank = facts, axis_attribute(node), rank_of(node.inputs[1])
    if table is SHARED:  # An embedding.
        rows = as_rows(index)
        return replace(rows, axis=rows.axis + axis + 1)
    table = as_rows(table, ids=True)
    if index is SHARED:
        need(axis != table.axis and (rank <= 1 or not table.holds_ids))
        picked = with_columns(table, lambda links: [links[n] for n in numbers(node, 1)])
        return replace(picked, axis=table.axis - (rank - 1) * (table.axis < axis))
    ids = as_rows(index, ids=True)
    need(axis == table.axis and (rank == 1 or not table.holds_ids))
    return Rows(ids.axis + axis + 1, tuple(_looked_up(table, part) for part in ids.parts))


def gather_elements(node: ir.Node, facts: Facts) -> Fact:
    index, axis = as_rows(facts[1], ids=True), axis_attribute(node)
    if axis != index.axis:
        return combined([as_rows(facts[0]), index])
    if facts[0] is SHARED:
        return as_rows(index)
    table = as_rows(facts[0])
    need(axis == table.axis)
    return Rows(axis, tuple(_looked_up(table, part) for part in index.parts))


def _looked_up(table: Rows, ids: Part) -> Part:
    need(ids.links and all(link.layout == table.layout for link in ids.links))
    depths = (link.gathered(table.parts[link.part].depth) for link in ids.links)
    links = tuple(map(ids.links[0].then, table.parts[ids.links[0].part].links))
    return replace(ids.deepened(*depths), links=links)


def scatter(node: ir.Node, facts: Facts) -> Fact:
    start, index, updates = as_rows(facts[0]), as_rows(facts[1], ids=True), as_rows(facts[2])
    if axis_attribute(node) != start.axis:
        return combined([start, index, updates])
    return _sent(start, index, updates)


def assign(node: ir.Node, facts: Facts) -> Fact:
    """`ScatterND`, as in `x[:, 2:4] = y`: it writes fixed columns, or each row to its own place."""
    start, updates, rank = as_rows(facts[0]), as_rows(facts[2]), rank_of(node.inputs[0])
    need(dims(node.inputs[1])[1:] == (1,))
    if facts[1] is SHARED:
        need(start.axis != -rank)
        return combined([start, updates])
    index = as_rows(facts[1], ids=True)
    need(start.axis == -rank and all(link.ends is None for p in index.parts for link in p.links))
    return _sent(start, replace(index, axis=start.axis), updates)


def _sent(start: Rows, index: Rows, updates: Rows) -> Rows:
    axis, messages = start.axis, combined([index, updates], ids=True)
    need(messages.axis == axis and messages.layout == index.layout)
    parts = list(start.parts)
    for ids, sent in zip(index.parts, messages.parts, strict=True):
        need(ids.links and all(link.layout == start.layout for link in ids.links))
        for link in ids.links:
            parts[link.part] = parts[link.part].deepened(link.scattered(sent.depth))
    return Rows(axis, tuple(parts))


def compress(node: ir.Node, facts: Facts, known: dict[ir.Value, Fact]) -> Fact:
    rows, mask, axis = as_rows(facts[0], ids=True), operands(node)[1], axis_attribute(node)
    if facts[1] is SHARED:
        need(axis != rows.axis)
        return as_rows(rows)
    keeps = as_rows(facts[1])
    need(axis == rows.axis and rows.layout in (keeps.layout, (None,)) and None not in keeps.layout)
    compared = [known.get(side) for side in operands(e)] if (e := made_by(mask, "Equal")) else []
    parts = []
    for number, test in enumerate(keeps.parts):
        part = rows.parts[number % len(rows.parts)]
        links = [link for c in compared if isinstance(c, Rows) for link in c.parts[number].links]
        if {link.ends for link in links} == {frozenset({end}) for end in BOTH_ENDS}:
            loops = (replace(link, ends=link.ends and BOTH_ENDS) for link in part.links)
            part = replace(part, links=tuple(loops))  # Only self-loops are left.
        parts.append(replace(part.deepened(test.depth), space=Kept(test.space, mask)))
    return Rows(axis, tuple(parts))


def non_zero(node: ir.Node, facts: Facts) -> Fact:
    mask = as_rows(facts[0])
    need(rank_of(node.inputs[0]) == 1 and None not in mask.layout)
    parts = (
        Part(Kept(part.space, node.inputs[0]), part.depth, (Link(mask.layout, None, number),))
        for number, part in enumerate(mask.parts)
    )
    return Rows(-1, tuple(parts))


def concat(node: ir.Node, facts: Facts) -> Fact:
    axis, pieces = axis_attribute(node), [as_rows(fact, ids=True) for fact in facts]
    need(all(piece.axis == pieces[0].axis for piece in pieces))
    if axis == pieces[0].axis:
        parts = tuple(part for piece in pieces for part in piece.parts)
        need(None not in Rows(axis, parts).layout)
        return Rows(axis, parts)
    rows = combined(pieces, ids=True)
    if not any(piece.holds_ids for piece in pieces):
        return rows
    need(all(rank_of(value) == 2 and isinstance(dims(value)[axis], int) for value in node.inputs))
    need(all(part.links for piece in pieces for part in piece.parts))

    def columns(number: int) -> tuple[Link, ...]:
        each = [
            (p.parts[number].links, dims(v)[axis]) for p, v in zip(pieces, node.inputs, strict=True)
        ]
        return tuple(link for links, width in each for link in links * (width // len(links)))

    return replace(
        rows, parts=tuple(replace(p, links=columns(n)) for n, p in enumerate(rows.parts))
    )


def sliced_axes(node: ir.Node) -> tuple[list[int], list[int]]:
    """The axes of a `Slice`, and its steps."""
    given, count = len(operands(node)), len(numbers(node, 1))
    axes = from_end(numbers(node, 3) if given > 3 else range(count), node.inputs[0])
    return axes, numbers(node, 4) if given > 4 else [1] * count


def slice_(node: ir.Node, facts: Facts) -> Fact:
    rows, starts, ends = only_rows(facts, ids=True), numbers(node, 1), numbers(node, 2)
    axes, steps = sliced_axes(node)
    for axis, *cut in zip(axes, starts, ends, steps, strict=True):
        if axis == rows.axis:
            need(cut[0] == 0 and cut[1] >= MAX_LENGTH and cut[2] == 1)
        else:
            rows = with_columns(rows, lambda links, cut=cut: links[slice(*cut)])  # type: ignore[misc]
    return rows


def coalesce(node: ir.Node, facts: Facts) -> tuple[Fact, ...]:
    """Edges with equal ends merge, so a query must keep each far end as a node of its own."""
    rows = [as_rows(fact, ids=True) for fact in facts]
    together = combined(rows, ids=True)
    need(all(part.links for ends in rows[:2] for part in ends.parts) and not rows[2].holds_ids)
    merged = [
        replace(part.deepened((1, 1, 1)) if part.space != "nodes" else part, space=(node, number))
        for number, part in enumerate(together.parts)
    ]
    ends = [
        Rows(-1, tuple(replace(m, links=p.links) for m, p in zip(merged, each.parts, strict=True)))
        for each in rows[:2]
    ]
    return *ends, Rows(-1, tuple(merged))


INDEX_RULES: dict[str, Rule] = {
    "Gather": gather,
    "GatherElements": gather_elements,
    "ScatterElements": scatter,
    "ScatterND": assign,
    "NonZero": non_zero,
    "Concat": concat,
    "Slice": slice_,
    "Coalesce": coalesce,
}
