"""What the analysis can know about a tensor: how it changes when the graph grows or is cut.

A *space* is a set of rows, such as "nodes", "edges", or the edges that a mask keeps. A tensor's
*layout* lists the spaces that lie end to end along its varying axis: edges, then self-loops.
"""

from collections.abc import Container, Hashable
from dataclasses import dataclass, replace
from math import inf

Layout = tuple[Hashable, ...]
Depth = tuple[float, ...]
"""How far a row looks, in half hops: node to edge, or edge to node. There is one figure for each
way of following edges: to their sources, to their targets, and both ways."""

FOLLOWS = ("sources", "targets", "both")
_NEAR_ENDS = ("target", "source", None)


class Global(Exception):
    """No rule shows that the operator keeps the rows of different nodes apart."""


@dataclass(frozen=True)
class Link:
    """Ids as pointers: each row names a row of `layout[part]`, which lies in the same graph."""

    layout: Layout
    ends: frozenset[str] | None
    """Which end of its edge each id is, as {"source"} for `edge_index[0]`.

    It is None for `arange(n)`, whose ids are their own rows, and empty for ids of any other kind.
    """
    part: int = 0
    is_batch: bool = False
    """Whether these are all of a `batch`, whose largest id says how many graphs there are."""

    def gathered(self, depth: Depth) -> Depth:
        """The depth of `table[ids]`, for a table of that `depth`."""
        if self.ends is None:
            return depth
        steps = (-1 if near in self.ends else 1 if self.ends else inf for near in _NEAR_ENDS)
        return tuple(map(sum, zip(depth, steps, strict=True)))

    def scattered(self, depth: Depth) -> Depth:
        """The depth of the rows to which rows of that `depth` are sent."""
        if self.ends is None:
            return depth
        ends = self.ends
        steps = (1 if ends and near in (*ends, None) else inf for near in _NEAR_ENDS)
        return tuple(map(sum, zip(depth, steps, strict=True)))

    def then(self, other: Link) -> Link:
        """`other[self]`, as in `batch[source]`."""
        ends = [link.ends for link in (self, other) if link.ends is not None]
        joined = frozenset() if len(ends) == 2 else next(iter(ends), None)
        return replace(other, ends=joined, is_batch=False)


@dataclass(frozen=True)
class Part:
    space: Hashable
    """None for rows that are all alike, of which the number does not matter."""
    depth: Depth = (0, 0, 0)
    links: tuple[Link, ...] = ()
    """If the rows hold ids: one link for all of a row, or one for each column of a matrix."""

    def deepened(self, *depths: Depth) -> Part:
        return replace(self, depth=tuple(map(max, zip(self.depth, *depths, strict=True))))


@dataclass(frozen=True)
class Rows:
    """A tensor with a row for each member of its layout, which depends on its own graph alone."""

    axis: int
    """Counted from the end, as broadcasting does."""
    parts: tuple[Part, ...]

    @property
    def layout(self) -> Layout:
        return tuple(part.space for part in self.parts)

    @property
    def holds_ids(self) -> bool:
        return any(part.links for part in self.parts)


@dataclass(frozen=True)
class Length:
    """The number of rows in `layout`, plus `offset`."""

    layout: Layout = (None,)
    offset: int = 0


@dataclass(frozen=True)
class Lengths:
    """A size or a shape. Entries that are the same for every graph are None."""

    entries: tuple[Length | None, ...]


@dataclass(frozen=True)
class Counts:
    """`ids + 1`: numbers up to the length of `layout`. If `is_tight`, the largest equals it."""

    layout: Layout
    is_tight: bool


class Shared:
    """A tensor that is the same for every graph, such as a weight."""


class Opaque:
    """A tensor of which nothing is known."""


SHARED, OPAQUE = Shared(), Opaque()
Fact = Rows | Lengths | Counts | Shared | Opaque


@dataclass(frozen=True)
class Kept:
    """The rows of `space` that a mask keeps."""

    space: Hashable
    mask: object


def is_in_order_of(edges: Container[Hashable], fact: Fact) -> bool:
    """Whether sorting the caller's edges, along one of the axes `edges`, would move its rows."""

    def follows(space: Hashable) -> bool:
        return follows(space.space) if isinstance(space, Kept) else space in edges

    return any(map(follows, fact.layout)) if isinstance(fact, Rows) else isinstance(fact, Counts)


def names_edges(edges: Container[Hashable], fact: Fact) -> bool:
    """Whether it holds the places of edges, which a sort would give to others."""
    links = (link for part in getattr(fact, "parts", ()) for link in part.links)
    return any(is_in_order_of(edges, Rows(0, tuple(map(Part, link.layout)))) for link in links)


def need(condition: object) -> None:
    if not condition:
        raise Global
