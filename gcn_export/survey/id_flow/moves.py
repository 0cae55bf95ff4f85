"""The operators that pick, join and rearrange values. Each has a method `_on_` and its name."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import sympy
from torch.fx import Node

from gcn_export.survey.findings import Column, Findings, Length, Purpose, Use
from gcn_export.survey.id_flow.nodes import (
    from_end,
    lengths_of,
    shape_of,
    value_of,
)
from gcn_export.survey.id_flow.strands import MOST_COLUMNS, Strand, Strands, anywhere, with_axes


class Moves:
    """It holds the strands of each node so far. `measure` reads a traced length."""

    def __init__(self, findings: Findings, measure: Callable[[Any], Length]) -> None:
        self._findings, self._measure = findings, measure
        self._strands: dict[Node, Any] = defaultdict(frozenset)
        self._parents: dict[Node, tuple[Node, int | None, int]] = {}

    def _reshaped(self, source: Any, node: Node) -> Strands:
        """The strands of `source` in a result that has its elements, or repeats of them."""
        if (
            not isinstance(source, Node)
            or not isinstance(strands := self._strands[source], frozenset)
            or not strands
        ):
            return frozenset()
        before, after = lengths_of(source), lengths_of(node)
        keeps_order = sympy.expand(math.prod(before) - math.prod(after)) == 0

        def moved(at: int) -> int | None:
            if "roll" in str(node.target):
                return None
            if not keeps_order:
                return at if -at <= len(after) and before[at] == after[at] else None
            wanted = before[at], math.prod(before[:at])
            fits = (n for n in range(-len(after), 0) if (after[n], math.prod(after[:n])) == wanted)
            return next(fits, None)

        return with_axes(strands, moved)

    def _picked(self, source: Node, at: int, places: list[int]) -> Strands:
        """The strands after the `places` along an axis have become places 0, 1 and so on."""
        kept = set()
        for strand in self._strands[source]:
            if strand.at != at:
                kept.add(strand)
                continue
            if strand.column.axis is not None:
                self._findings.picked.add((strand.column.name, strand.column.axis))
            kept |= {strand._replace(place=n) for n, p in enumerate(places) if p == strand.place}
        return frozenset(kept)

    def _places(self, source: Node, at: int) -> range | None:
        length = self._measure(shape_of(source)[at])
        return range(length.at(self._findings.lengths)) if length.kind == "sum" else None

    def _on_select(self, node: Node, source: Node, dim: int, index: Any) -> Strands:
        at = from_end(source, dim)
        strands, places = self._strands[source], self._places(source, at)
        if isinstance(index, int) and places:
            strands = self._picked(source, at, [index % len(places)])
            self._parents[node] = source, at, index % len(places)
        return with_axes(strands, lambda own: None if own == at else own + (own < at))

    def _on_slice(self, node: Node, source: Node, dim: int = 0, *cut: Any) -> Strands:
        at, (start, end, step) = from_end(source, dim), (*cut, *[None] * 3)[:3]
        places = self._places(source, at)
        if places is None or any(isinstance(each, Node) for each in cut):
            return anywhere(self._strands[source], at)
        kept = places[start:end:step]
        if kept == places:
            self._parents[node] = source, None, -1
        if kept == places or len(places) > MOST_COLUMNS:
            return self._strands[source]  # type: ignore[no-any-return]
        return self._picked(source, at, list(kept))

    def _on_narrow(self, node: Node, source: Node, dim: int, start: Any, length: Any) -> Strands:
        is_known = isinstance(start, int) and isinstance(length, int) and start >= 0
        return self._on_slice(node, source, dim, start, start + length if is_known else node)

    def _on_flip(self, node: Node, source: Node, dims: list[int]) -> Strands:
        strands = self._strands[source]
        for at in (from_end(source, dim) for dim in dims):
            last = len(self._places(source, at) or ()) - 1
            strands = {s._replace(place=last - s.place) if s.at == at else s for s in strands}
        return frozenset(strands)

    def _on_unbind(self, node: Node, source: Node, dim: int = 0) -> list[Strands]:
        return [self._on_select(node, source, dim, n) for n in range(len(value_of(node)))]

    def _on_split(self, node: Node, source: Node, sizes: Any, dim: int = 0) -> list[Strands]:
        pieces, start = [], 0
        for piece in value_of(node):
            length = self._measure(piece.shape[dim])
            end = start + length.at(self._findings.lengths) if length.kind == "sum" else 0
            pieces.append(self._on_slice(node, source, dim, start, end or node))
            start = end
        return pieces

    _on_split_with_sizes = _on_chunk = _on_tensor_split = _on_split

    def _on_cat(self, node: Node, pieces: list[Node], dim: int = 0) -> Strands:
        at, start, joined = from_end(node, dim), 0, set()
        for piece in (piece for piece in pieces if len(shape_of(piece)) == len(shape_of(node))):
            places = self._places(piece, at)
            for strand in self._strands[piece]:
                is_placed = strand.at == at or (strand.at is None and lengths_of(piece)[at] == 1)
                place = start + strand.place * (strand.at == at)
                joined.add(strand._replace(at=at, place=place) if is_placed else strand)
            start += len(places or ())
        return frozenset(joined)

    _on_concat = _on_concatenate = _on_cat

    def _on_vstack(self, node: Node, pieces: list[Node]) -> Strands:
        return (self._on_stack if len(shape_of(pieces[0])) == 1 else self._on_cat)(node, pieces)

    def _on_hstack(self, node: Node, pieces: list[Node]) -> Strands:
        return self._on_cat(node, pieces, min(len(shape_of(node)) - 1, 1))

    def _on_stack(self, node: Node, pieces: list[Node], dim: int = 0) -> Strands:
        at = from_end(node, dim)
        return frozenset(
            s._replace(at=at, place=n) if s.at is None else s._replace(at=s.at - (s.at <= at))
            for n, piece in enumerate(pieces)
            for s in self._strands[piece]
        )

    def _on_permute(self, node: Node, source: Node, order: list[int]) -> Strands:
        axes = [from_end(source, dim) for dim in order]
        return with_axes(self._strands[source], lambda at: axes.index(at) - len(axes))

    def _on_transpose(self, node: Node, source: Node, a: int = 0, b: int = -1) -> Strands:
        swap = {
            from_end(source, a): from_end(source, b),
            from_end(source, b): from_end(source, a),
        }
        return with_axes(self._strands[source], lambda at: swap.get(at, at))

    _on_t = _on_numpy_T = _on_transpose

    def _on_copy(self, node: Node, target: Node, source: Node, *_: Any) -> Strands:
        return self._reshaped(source, node)

    def _on_topk(self, node: Node, source: Node, *_: Any) -> list[Strands]:
        return [anywhere(self._strands[source])]

    _on_unique_consecutive = _on__unique2 = _on_topk

    def _on_sort(self, node: Node, source: Node, *_: Any) -> list[Strands]:
        return [anywhere(self._strands[source]), self._on_argsort(node, source)]

    def _on_argsort(self, node: Node, source: Node, *_: Any) -> Strands:
        return frozenset(self._found_in(node, source) if len(shape_of(source)) == 1 else ())

    def _on_nonzero(self, node: Node, source: Node) -> Strands:
        found = enumerate(self._found_in(node, source))
        return frozenset(strand._replace(at=-1, place=n) for n, strand in found)

    def _on_nonzero_numpy(self, node: Node, source: Node) -> list[Strands]:
        return [frozenset({strand}) for strand in self._found_in(node, source)]

    def _found_in(self, node: Node, source: Node) -> Iterator[Strand]:
        """Places along each axis. They tie it to whatever else they index, as an input's ids do."""
        for n, size in enumerate(shape_of(source)):
            places = Column(f"axis {n} of {node.name}")
            self._findings.uses[places] = {Use(self._measure(size), Purpose.READS)}
            yield Strand(places)

    def _on_unique_dim(self, node: Node, source: Node, dim: int, *_: Any) -> list[Strands]:
        return [anywhere(self._strands[source], from_end(source, dim))]

    def _on_coalesce(self, node: Node, *entries: Node) -> list[Strands]:
        return [self._strands[each] for each in entries[:2]]
