"""Following the values of each input through a traced program, to the indices that they reach.

A tensor is described by its *strands*: which column of which input it holds, where, and with what
added. Operators that only move values pass strands on. Other arithmetic leaves them *computed*.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor
from torch.fx import Node

from gcn_export.internals import expression_of
from gcn_export.survey.findings import Column, Findings, Length, Purpose, Use

MOST_COLUMNS = 256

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


class Strand(NamedTuple):
    column: Column
    at: int | None = None
    """The axis, counted from the end, along which it lies at `place`. None for anywhere."""
    place: int = 0
    offset: Any = sympy.S.Zero
    """What has been added to it, or None if it is computed in another way."""


Strands = frozenset[Strand]


class IdFlow:
    """Adds to `findings` the uses of the `inputs`. `measure` reads a traced length."""

    def __init__(
        self,
        findings: Findings,
        measure: Callable[[Any], Length],
        constants: Mapping[Node, Tensor],
    ) -> None:
        self._findings, self._measure, self._constants = findings, measure, dict(constants)
        self._strands: dict[Node, Any] = defaultdict(frozenset)
        self._parents: dict[Node, tuple[Node, int | None, int]] = {}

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
        shape = [self._measure(size).at(self._findings.lengths) for size in _shape(node)]
        if _value(node).dtype == torch.bool:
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
            if _value(node).dtype == torch.bool:
                return frozenset()
            return frozenset().union(*(self._reshaped(source, node) for source in sources))
        if kind in _READS | _WRITES:
            return self._along_one_axis(node, kind)
        if handler := getattr(self, f"_on_{kind}", None):
            return handler(node, *args)
        return self._computed(node)

    def _computed(self, node: Node) -> Strands:
        result = _value(node)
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

    def _reshaped(self, source: Any, node: Node) -> Strands:
        """The strands of `source` in a result that has its elements, or repeats of them."""
        if (
            not isinstance(source, Node)
            or not isinstance(strands := self._strands[source], frozenset)
            or not strands
        ):
            return frozenset()
        before, after = _lengths(source), _lengths(node)
        keeps_order = sympy.expand(math.prod(before) - math.prod(after)) == 0

        def moved(at: int) -> int | None:
            if "roll" in str(node.target):
                return None
            if not keeps_order:
                return at if -at <= len(after) and before[at] == after[at] else None
            wanted = before[at], math.prod(before[:at])
            fits = (n for n in range(-len(after), 0) if (after[n], math.prod(after[:n])) == wanted)
            return next(fits, None)

        return _with_axes(strands, moved)

    def _write_through(self, view: Node, strands: Strands) -> None:
        """`edge_index[0] += n` changes the tensor of which that row is a view."""
        self._strands[view] = strands
        if view in self._parents:
            parent, at, place = self._parents[view]
            if place >= 0:
                others = {s for s in self._strands[parent] if (s.at, s.place) != (at, place)}
                strands = frozenset(others | {s._replace(at=at, place=place) for s in strands})
            self._write_through(parent, strands)
        elif _base_of(view) is not None:
            self._write_through(_base_of(view), self._strands[_base_of(view)] | _anywhere(strands))

    # Picking and joining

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
        length = self._measure(_shape(source)[at])
        return range(length.at(self._findings.lengths)) if length.kind == "sum" else None

    def _on_select(self, node: Node, source: Node, dim: int, index: Any) -> Strands:
        at = _from_end(source, dim)
        strands, places = self._strands[source], self._places(source, at)
        if isinstance(index, int) and places:
            strands = self._picked(source, at, [index % len(places)])
            self._parents[node] = source, at, index % len(places)
        return _with_axes(strands, lambda own: None if own == at else own + (own < at))

    def _on_slice(self, node: Node, source: Node, dim: int = 0, *cut: Any) -> Strands:
        at, (start, end, step) = _from_end(source, dim), (*cut, *[None] * 3)[:3]
        places = self._places(source, at)
        if places is None or any(isinstance(each, Node) for each in cut):
            return _anywhere(self._strands[source], at)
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
        for at in (_from_end(source, dim) for dim in dims):
            last = len(self._places(source, at) or ()) - 1
            strands = {s._replace(place=last - s.place) if s.at == at else s for s in strands}
        return frozenset(strands)

    def _on_unbind(self, node: Node, source: Node, dim: int = 0) -> list[Strands]:
        return [self._on_select(node, source, dim, n) for n in range(len(_value(node)))]

    def _on_split(self, node: Node, source: Node, sizes: Any, dim: int = 0) -> list[Strands]:
        pieces, start = [], 0
        for piece in _value(node):
            length = self._measure(piece.shape[dim])
            end = start + length.at(self._findings.lengths) if length.kind == "sum" else 0
            pieces.append(self._on_slice(node, source, dim, start, end or node))
            start = end
        return pieces

    _on_split_with_sizes = _on_chunk = _on_tensor_split = _on_split

    def _on_cat(self, node: Node, pieces: list[Node], dim: int = 0) -> Strands:
        at, start, joined = _from_end(node, dim), 0, set()
        for piece in (piece for piece in pieces if len(_shape(piece)) == len(_shape(node))):
            places = self._places(piece, at)
            for strand in self._strands[piece]:
                is_placed = strand.at == at or (strand.at is None and _lengths(piece)[at] == 1)
                place = start + strand.place * (strand.at == at)
                joined.add(strand._replace(at=at, place=place) if is_placed else strand)
            start += len(places or ())
        return frozenset(joined)

    _on_concat = _on_concatenate = _on_cat

    def _on_vstack(self, node: Node, pieces: list[Node]) -> Strands:
        return (self._on_stack if len(_shape(pieces[0])) == 1 else self._on_cat)(node, pieces)

    def _on_hstack(self, node: Node, pieces: list[Node]) -> Strands:
        return self._on_cat(node, pieces, min(len(_shape(node)) - 1, 1))

    def _on_stack(self, node: Node, pieces: list[Node], dim: int = 0) -> Strands:
        at = _from_end(node, dim)
        return frozenset(
            s._replace(at=at, place=n) if s.at is None else s._replace(at=s.at - (s.at <= at))
            for n, piece in enumerate(pieces)
            for s in self._strands[piece]
        )

    def _on_permute(self, node: Node, source: Node, order: list[int]) -> Strands:
        axes = [_from_end(source, dim) for dim in order]
        return _with_axes(self._strands[source], lambda at: axes.index(at) - len(axes))

    def _on_transpose(self, node: Node, source: Node, a: int = 0, b: int = -1) -> Strands:
        swap = {
            _from_end(source, a): _from_end(source, b),
            _from_end(source, b): _from_end(source, a),
        }
        return _with_axes(self._strands[source], lambda at: swap.get(at, at))

    _on_t = _on_numpy_T = _on_transpose

    def _on_copy(self, node: Node, target: Node, source: Node, *_: Any) -> Strands:
        return self._reshaped(source, node)

    def _on_topk(self, node: Node, source: Node, *_: Any) -> list[Strands]:
        return [_anywhere(self._strands[source])]

    _on_unique_consecutive = _on__unique2 = _on_topk

    def _on_sort(self, node: Node, source: Node, *_: Any) -> list[Strands]:
        return [_anywhere(self._strands[source]), self._on_argsort(node, source)]

    def _on_argsort(self, node: Node, source: Node, *_: Any) -> Strands:
        return frozenset(self._found_in(node, source) if len(_shape(source)) == 1 else ())

    def _on_nonzero(self, node: Node, source: Node) -> Strands:
        found = enumerate(self._found_in(node, source))
        return frozenset(strand._replace(at=-1, place=n) for n, strand in found)

    def _on_nonzero_numpy(self, node: Node, source: Node) -> list[Strands]:
        return [frozenset({strand}) for strand in self._found_in(node, source)]

    def _found_in(self, node: Node, source: Node) -> Iterator[Strand]:
        """Places along each axis. They tie it to whatever else they index, as an input's ids do."""
        for n, size in enumerate(_shape(source)):
            places = Column(f"axis {n} of {node.name}")
            self._findings.uses[places] = {Use(self._measure(size), Purpose.READS)}
            yield Strand(places)

    def _on_unique_dim(self, node: Node, source: Node, dim: int, *_: Any) -> list[Strands]:
        return [_anywhere(self._strands[source], _from_end(source, dim))]

    def _on_coalesce(self, node: Node, *entries: Node) -> list[Strands]:
        return [self._strands[each] for each in entries[:2]]

    # Arithmetic

    def _on_add(self, node: Node, source: Node, other: Any, sign: int = 1) -> Strands:
        number = _value(other)
        if not isinstance(number, int | torch.SymInt) or node.kwargs:
            return self._computed(node)
        step = sign * _expression(number)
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
        total, offsets = _expression(length), {s.offset for s in strands} - {None}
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
        at = _from_end(table, dim)
        if kind in _READS:
            self._use(index, _shape(table)[at], Purpose.READS)
            return self._gathered(table, at, index)
        self._use(index, _shape(table)[at], _purpose_of(rest[0]))
        sent = self._strands[rest[0]] if isinstance(rest[0], Node) else frozenset()
        is_plain = kind in ("scatter", "index_copy", "index_fill")
        return frozenset(self._strands[table] | _anywhere(sent, at, is_computed=not is_plain))

    def _gathered(self, table: Node, at: int, index: Any) -> Strands:
        known = self._constants.get(index)
        if known is None or known.dim() != 1 or known.dtype == torch.bool:
            return _anywhere(self._strands[table], at)
        count = len(self._places(table, at) or (0,))
        return self._picked(table, at, [place % count for place in known[:MOST_COLUMNS].tolist()])

    def _on_index(self, node: Node, table: Node, indices: list[Node | None], *put: Any) -> Strands:
        axis, strands = 0, self._strands[table]
        for index in indices:
            if index is not None and _value(index).dtype != torch.bool:
                self._use(index, _shape(table)[axis], _purpose_of(put[0]) if put else Purpose.READS)
            axis += len(_shape(index)) if index and _value(index).dtype == torch.bool else 1
        if put:
            return frozenset(strands | _anywhere(self._strands[put[0]], is_computed=any(put[1:])))
        used = [(n, index) for n, index in enumerate(indices) if index is not None]
        if len(used) == 1 and len(_shape(used[0][1])) == 1:
            return self._gathered(table, _from_end(table, used[0][0]), used[0][1])
        return _anywhere(strands)

    _on_index_put = _on_index

    def _on_embedding(self, node: Node, table: Node, index: Node, *_: Any) -> Strands:
        self._use(index, _shape(table)[0], Purpose.READS)
        return frozenset()

    _on_embedding_bag = _on_embedding

    def _on_one_hot(self, node: Node, index: Node, *_: Any) -> Strands:
        self._use(index, _shape(node)[-1], Purpose.READS)
        return frozenset()

    def _on_bincount(self, node: Node, index: Node, weights: Any = None, least: Any = 0) -> Strands:
        length = _value(node.kwargs.get("minlength", least))
        self._use(
            index,
            _shape(node)[0] if isinstance(length, int) and not length else length,
            Purpose.COUNTS,
        )
        return frozenset()


def _with_axes(strands: Iterable[Strand], moved: Callable[[int], int | None]) -> Strands:
    axes = {at: moved(at) for at in {strand.at for strand in strands} if at is not None}
    return frozenset(
        strand._replace(at=(at := axes.get(strand.at or 0)), place=strand.place * (at is not None))
        for strand in strands
    )


def _anywhere(strands: Strands, at: int | None = None, *, is_computed: bool = False) -> Strands:
    """The same strands, with their places along the axis `at`, or along all, no longer known."""
    strands = _with_axes(strands, lambda own: None if at in (None, own) else own)
    return frozenset(s._replace(offset=None) for s in strands) if is_computed else strands


def _purpose_of(updates: Any) -> Purpose:
    sent = _value(updates)
    is_rows = isinstance(sent, Tensor) and sent.is_floating_point() and sent.dim() > 1
    return Purpose.SENDS_ROWS if is_rows else Purpose.COUNTS


def _base_of(node: Node) -> Any:
    is_view = getattr(node.target, "is_view", False)
    return node.args[0] if is_view and isinstance(node.args[0], Node) else None


def _value(operand: Any) -> Any:
    return operand.meta.get("val") if isinstance(operand, Node) else operand


def _shape(node: Node) -> tuple[Any, ...]:
    return tuple(getattr(_value(node), "shape", ()))


def _lengths(node: Node) -> list[Any]:
    return [_expression(size) for size in _shape(node)]


def _expression(size: Any) -> Any:
    return expression_of(size) if isinstance(size, torch.SymInt) else sympy.sympify(size)


def _from_end(node: Node, dim: int) -> int:
    return dim - len(_shape(node)) if dim >= 0 else dim
