"""The walk through a trace, and the operators that compute with ids or index by them."""

import operator
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from gcn_export.survey.findings import Column, Findings, Length, Purpose, Use
from gcn_export.survey.id_flow.moves import Moves
from gcn_export.survey.id_flow.nodes import (
    as_expression,
    base_of,
    from_end,
    shape_of,
    value_of,
)
from gcn_export.survey.id_flow.strands import MOST_COLUMNS, Strand, Strands, anywhere

_MOVES = {"alias", "clone", "contiguous", "detach", "detach_", "lift_fresh_copy", "to", "_to_copy"}
_MOVES |= {"type_as", "view", "view_as", "reshape", "reshape_as", "_unsafe_view", "flatten"}
_MOVES |= {"unflatten", "squeeze", "unsqueeze", "squeeze_", "unsqueeze_", "expand", "expand_as"}
_MOVES |= {"broadcast_to", "repeat", "tile", "repeat_interleave", "where", "masked_fill"}
_MOVES |= {"masked_fill_", "masked_select", "pad", "roll"}
_FORGETS = {"sym_size", "sym_numel", "item", "argmax", "argmin", "searchsorted", "bucketize"}
_FINDS = {"sort", "argsort", "nonzero", "nonzero_numpy"}
_READS = {"index_select", "gather"}
_WRITES = {"index_add", "index_reduce", "index_copy", "index_fill", "scatter", "scatter_add"}
_WRITES |= {"scatter_reduce"}


class IdFlow(Moves):
    """Adds to `findings` the uses of the `inputs`."""

    def __init__(
        self,
        findings: Findings,
        measure: Callable[[Any], Length],
        constants: Mapping[Node, Tensor],
    ) -> None:
        super().__init__(findings, measure)
        self._constants = dict(constants)

    def follow(self, graph: torch.fx.Graph, inputs: Mapping[str, Node]) -> None:
        for name, node in inputs.items():
            self._strands[node] = frozenset(self._of_input(name, node))
        for node in (node for node in graph.nodes if node.op == "call_function"):
            name = getattr(node.target, "__name__", "").partition(".")[0]
            if node.target is operator.getitem:
                parts = self._strands[node.args[0]]
                self._strands[node] = (
                    dict(enumerate(parts)).get(node.args[1], frozenset())
                    if isinstance(parts, list)
                    else frozenset()
                )
                continue
            if node.args and node.args[0] in self._constants and name in _MOVES:
                self._constants[node] = self._constants[node.args[0]]
            if name == "alias":
                self._parents[node] = node.args[0], None, -1
            if name in _FINDS or any(self._strands[each] for each in node.all_input_nodes):
                self._strands[node] = self._result(node, name)
                if name.endswith("_") and isinstance(node.args[0], Node):
                    self._write_through(node.args[0], self._strands[node])
                    self._parents[node] = node.args[0], None, -1

    def _of_input(self, name: str, node: Node) -> Iterable[Strand]:
        shape = [self._measure(size).at(self._findings.lengths) for size in shape_of(node)]
        if value_of(node).dtype == torch.bool:
            return
        yield Strand(Column(name))
        if len(shape) < 2:
            return
        # Which axis holds columns is not yet known, so both are followed.
        for axis in (0, 1) if len(shape) == 2 else (len(shape) - 1,):
            for place in range(shape[axis] if shape[axis] <= MOST_COLUMNS else 0):
                yield Strand(Column(name, axis, place), axis - len(shape), place)

    def _result(self, node: Node, name: str) -> Any:
        kind, args = name.rstrip("_"), node.args
        if name in _FORGETS or name.startswith("new_") or name.endswith("_like"):
            return frozenset()
        if name in _MOVES:
            sources = args[1:] if kind == "where" else args[:1]
            if value_of(node).dtype == torch.bool:
                return frozenset()
            return frozenset().union(*(self._reshaped(source, node) for source in sources))
        if kind in _READS | _WRITES:
            return self._along_one_axis(node, kind)
        if handler := getattr(self, f"_on_{kind}", None):
            return handler(node, *args)
        return self._computed(node)

    def _computed(self, node: Node) -> Strands:
        result = value_of(node)
        if (
            not isinstance(result, Tensor)
            or result.is_floating_point()
            or result.dtype == torch.bool
        ):
            return frozenset()
        return frozenset(
            strand._replace(offset=None)
            for operand in node.all_input_nodes
            for strand in self._reshaped(operand, node)
        )

    def _write_through(self, view: Node, strands: Strands) -> None:
        """`edge_index[0] += n` changes the tensor of which that row is a view."""
        self._strands[view] = strands
        if view in self._parents:
            parent, at, place = self._parents[view]
            if place >= 0:
                others = {s for s in self._strands[parent] if (s.at, s.place) != (at, place)}
                strands = frozenset(others | {s._replace(at=at, place=place) for s in strands})
            self._write_through(parent, strands)
        elif base_of(view) is not None:
            self._write_through(base_of(view), self._strands[base_of(view)] | anywhere(strands))

    # Arithmetic

    def _on_add(self, node: Node, source: Node, other: Any, sign: int = 1) -> Strands:
        number = value_of(other)
        if not isinstance(number, int | torch.SymInt) or node.kwargs:
            return self._computed(node)
        step = sign * as_expression(number)
        return frozenset(
            s if s.offset is None else s._replace(offset=s.offset + step)
            for s in self._strands[source]
        )

    def _on_sub(self, node: Node, source: Node, other: Any) -> Strands:
        return self._on_add(node, source, other, -1)

    def _on_eq(self, node: Node, source: Node, other: Any) -> Strands:
        for strand in self._strands[source] if type(other) is int else ():
            if strand.offset == 0:
                name, compared = strand.column.name, self._findings.compared
                compared[name] = max(compared.get(name, 0), other)
        return frozenset()

    # Indices

    def _use(self, index: Any, length: Any, purpose: Purpose) -> None:
        strands = self._strands[index] if isinstance(index, Node) else ()
        total, offsets = as_expression(length), {s.offset for s in strands} - {None}
        lengths = self._findings.lengths
        starts = [o for o in offsets if self._measure(o).kind == "sum"]
        starts.sort(key=lambda offset: self._measure(offset).at(lengths))
        uses = {None: [Use(self._measure(total), purpose, certainty="computed")]}
        for offset in offsets:
            least = max(-int(offset), 0) if offset.is_Integer else 0
            uses[offset] = [Use(self._measure(total - offset), purpose, least)]
        # Ids of several sets, each moved to its own part of one table, end where the next starts.
        for offset, following in pairwise(starts):
            uses[offset].append(Use(self._measure(following - offset), purpose, 0, "if it fits"))
        for strand in strands:
            self._findings.uses.setdefault(strand.column, set()).update(uses[strand.offset])

    def _along_one_axis(self, node: Node, kind: str) -> Strands:
        table, dim, index, *rest = node.args
        assert isinstance(table, Node)
        assert isinstance(dim, int)
        at = from_end(table, dim)
        if kind in _READS:
            self._use(index, shape_of(table)[at], Purpose.READS)
            return self._gathered(table, at, index)
        self._use(index, shape_of(table)[at], _purpose_of(rest[0]))
        sent = self._strands[rest[0]] if isinstance(rest[0], Node) else frozenset()
        is_plain = kind in ("scatter", "index_copy", "index_fill")
        return frozenset(self._strands[table] | anywhere(sent, at, is_computed=not is_plain))

    def _gathered(self, table: Node, at: int, index: Any) -> Strands:
        known = self._constants.get(index)
        if known is None or known.dim() != 1 or known.dtype == torch.bool:
            return anywhere(self._strands[table], at)
        count = len(self._places(table, at) or (0,))
        return self._picked(table, at, [place % count for place in known[:MOST_COLUMNS].tolist()])

    def _on_index(self, node: Node, table: Node, indices: list[Node | None], *put: Any) -> Strands:
        axis, strands = 0, self._strands[table]
        for index in indices:
            if index is not None and value_of(index).dtype != torch.bool:
                self._use(
                    index, shape_of(table)[axis], _purpose_of(put[0]) if put else Purpose.READS
                )
            axis += len(shape_of(index)) if index and value_of(index).dtype == torch.bool else 1
        if put:
            return frozenset(strands | anywhere(self._strands[put[0]], is_computed=any(put[1:])))
        used = [(n, index) for n, index in enumerate(indices) if index is not None]
        if len(used) == 1 and len(shape_of(used[0][1])) == 1:
            return self._gathered(table, from_end(table, used[0][0]), used[0][1])
        return anywhere(strands)

    _on_index_put = _on_index

    def _on_embedding(self, node: Node, table: Node, index: Node, *_: Any) -> Strands:
        self._use(index, shape_of(table)[0], Purpose.READS)
        return frozenset()

    _on_embedding_bag = _on_embedding

    def _on_one_hot(self, node: Node, index: Node, *_: Any) -> Strands:
        self._use(index, shape_of(node)[-1], Purpose.READS)
        return frozenset()

    def _on_bincount(self, node: Node, index: Node, weights: Any = None, least: Any = 0) -> Strands:
        length = value_of(node.kwargs.get("minlength", least))
        self._use(
            index,
            shape_of(node)[0] if isinstance(length, int) and not length else length,
            Purpose.COUNTS,
        )
        return frozenset()


def _purpose_of(updates: Any) -> Purpose:
    sent = value_of(updates)
    is_rows = isinstance(sent, Tensor) and sent.is_floating_point() and sent.dim() > 1
    return Purpose.SENDS_ROWS if is_rows else Purpose.COUNTS
