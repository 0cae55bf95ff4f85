"""What each input is for, judged by what the program does with it.

A conventional name settles only what the program leaves open, such as which of two tensors with
a row for each node a `Graph`'s features go to.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from gcn_export.signature.conventions import meaning_of
from gcn_export.survey.domains import Domain, Indexing
from gcn_export.survey.findings import Axis, Findings, Purpose
from gcn_runtime.contract import Feeds, Role

_TARGET_NAME = re.compile(r"dst|dest|target|receiver")


@dataclass(frozen=True)
class EdgeList:
    """Two columns of ids, in one input or two, of which one end at least receives something."""

    names: tuple[str, ...]
    along: Axis
    ends: tuple[Domain, ...]

    @property
    def nodes(self) -> Axis | None:
        """The one set that both ends name, or the only one that is known for either."""
        axes = [end.axis for end in self.ends]
        if axes[0] == axes[1]:
            return axes[0]
        free = {axis for axis in axes if isinstance(axis, str)}
        is_conventional = meaning_of(self.names[0]) in ("edge_index", "adj")
        return free.pop() if len(free) == 1 and None in axes and is_conventional else None


@dataclass
class Roles:
    """`nodes` and `edges` are the axes of the one graph that a `Graph` can stand for."""

    of: dict[str, Role] = field(default_factory=dict)
    edge_lists: list[EdgeList] = field(default_factory=list)
    nodes: Axis | None = None
    edges: Axis | None = None
    features: str | None = None

    def __getitem__(self, name: str) -> Role:
        return self.of.get(name, Role.VALUES)


def assign_roles(
    example: Feeds, findings: Findings, ids: dict[str, Indexing], typed: Collection[str]
) -> Roles:
    """The inputs `typed` belong to one type of a heterogeneous graph."""
    roles, shapes = Roles(), findings.shapes
    roles.edge_lists = [
        *_matrices(example, findings, ids, typed),
        *_vectors(example, findings, ids),
    ]
    for each in roles.edge_lists:
        roles.of |= dict.fromkeys(each.names, Role.RELATION)
    plain = [e for e in roles.edge_lists if e.nodes is not None and e.names[0] not in typed]
    if graph := min(plain, key=lambda e: e.names != ("edge_index",), default=None):
        kinds = (Role.SOURCES, Role.TARGETS) if len(graph.names) == 2 else (Role.EDGES,)
        roles.of |= dict(zip(graph.names, kinds, strict=True))
        roles.nodes, roles.edges = graph.nodes, graph.along
    else:
        _place_nodes(roles, example, findings, ids, typed)
    for name in (name for name in example if name not in roles.of):
        if _is_adjacency(name, shapes[name], roles):
            roles.of[name] = Role.ADJACENCY
        elif example[name].dtype.kind == "i" and (
            role := _of_ids(name, ids[name], findings, roles)
        ):
            roles.of[name] = role
    _place_features(roles, example, findings, typed)
    weights = (
        name
        for name, array in example.items()
        if shapes[name][:1] == (roles.edges,) and array.shape[1:] in ((), (1,))
        if array.dtype.kind == "f" and name not in roles.of and ids[name].purpose is None
    )
    if name := min(weights, key=lambda name: meaning_of(name) != "edge_weight", default=""):
        roles.of[name] = Role.WEIGHTS
    return roles


def _matrices(
    example: Feeds, findings: Findings, ids: dict[str, Indexing], typed: Collection[str]
) -> Iterator[EdgeList]:
    for name, array in example.items():
        indexing = ids[name]
        if array.dtype.kind != "i" or array.ndim != 2 or len(indexing.columns) != 2:
            continue
        is_conventional = meaning_of(name) in ("edge_index", "adj") and indexing.purpose is not None
        if indexing.purpose or is_conventional:
            along = findings.shapes[name][1 - (indexing.column_axis or 0)]
            yield EdgeList((name,), along, tuple(indexing.columns.values()))


def _vectors(example: Feeds, findings: Findings, ids: dict[str, Indexing]) -> Iterator[EdgeList]:
    """An edge list that comes as two vectors, as in `forward(x, src, dst)`."""
    by_axis: dict[Axis, dict[str, Domain]] = {}
    for name, array in example.items():
        if array.dtype.kind == "i" and array.ndim == 1 and ids[name].purpose is not None:
            (axis,), domain = findings.shapes[name], ids[name].columns[None]
            if domain.axis not in (None, axis):
                by_axis.setdefault(axis, {})[name] = domain
    for axis, vectors in by_axis.items():
        target = max(reversed(vectors), key=lambda name: vectors[name].purpose or 0)
        others = [
            name
            for name, domain in vectors.items()
            if name != target
            and (isinstance(domain.axis, str) or domain.axis == vectors[target].axis)
        ]
        if vectors[target].purpose and others:
            names = sorted((others[0], target), key=lambda name: bool(_TARGET_NAME.search(name)))
            yield EdgeList(tuple(names), axis, tuple(vectors[name] for name in names))


def _place_nodes(
    roles: Roles,
    example: Feeds,
    findings: Findings,
    ids: dict[str, Indexing],
    typed: Collection[str],
) -> None:
    """Without a plain edge list: the side of a square matrix, or the rows that the ids name."""
    shapes = {name: shape for name, shape in findings.shapes.items() if name in example}
    sets = {end.axis for each in roles.edge_lists for end in each.ends if isinstance(end.axis, str)}
    square = [
        shape[-1]
        for name, shape in shapes.items()
        if len(shape) > 1 and shape[-1] == shape[-2]
        if isinstance(shape[-1], str) or meaning_of(name) == "adj"
    ]
    if typed or len(sets) > 1:
        return
    rows = [shape for name, shape in shapes.items() if _may_be_features(name, example)]
    paired = [axis for shape in rows[:1] for axis in shape[:-1] if axis in findings.paired]
    leading = [shape[0] for shape in rows[:1] if len(shape) <= 2]
    grouped = [shapes[name][0] for name in shapes if ids[name].purpose and len(shapes[name]) == 1]
    roles.nodes = next(iter([*square, *sets, *paired, *leading, *grouped]), None)


def _may_be_features(name: str, example: Feeds) -> bool:
    array = example[name]
    return array.ndim > 0 and (
        meaning_of(name) == "x" or (array.dtype.kind == "f" and array.ndim > 1)
    )


def _is_adjacency(name: str, shape: tuple[Axis, ...], roles: Roles) -> bool:
    is_square = shape[-2:] == (roles.nodes, roles.nodes)
    return is_square and (isinstance(roles.nodes, str) or meaning_of(name) == "adj")


def _of_ids(name: str, indexing: Indexing, findings: Findings, roles: Roles) -> Role | None:
    domain = next(iter(indexing.columns.values()))
    values, is_vector = domain.values, len(findings.shapes[name]) == 1
    is_sorted = is_vector and values[:1].tolist() == [0] and bool((np.diff(values) >= 0).all())
    sets = {roles.nodes, *(end.axis for each in roles.edge_lists for end in each.ends)} - {None}
    if is_sorted and len(values) > 1 and _ends_at_a_length(domain, findings):
        return Role.OFFSETS
    if is_vector and domain.axis not in {*sets, findings.shapes[name][0]} and domain.least == 0:
        is_grouped = is_sorted and (indexing.purpose == Purpose.SENDS_ROWS or bool(domain.counted))
        if meaning_of(name) == "batch" or is_grouped:
            return Role.BATCH
    are_rows = [
        d.counted or isinstance(d.axis, str) or d.axis in sets for d in indexing.columns.values()
    ]
    is_pairs = indexing.column_axis == 0 and len(are_rows) == 2 and indexing.purpose is not None
    return Role.NODE_IDS if all(are_rows) or is_pairs else None


def _ends_at_a_length(domain: Domain, findings: Findings) -> bool:
    """Whether its last value is the length of an axis, which is also the most that it may hold."""
    ends = (end for end in domain.ends if len(end.symbols) == 1 and end.plus == 1)
    return any(domain.values[-1] + 1 == end.at(findings.lengths) for end in ends)


def _place_features(
    roles: Roles, example: Feeds, findings: Findings, typed: Collection[str]
) -> None:
    def is_for_nodes(name: str) -> bool:
        if roles.nodes is None:
            return not roles.edge_lists
        return roles.nodes in findings.shapes[name]

    free = [
        name
        for name, array in example.items()
        if roles[name] is Role.VALUES and name not in typed and array.ndim and is_for_nodes(name)
    ]
    named = [name for name in free if meaning_of(name) == "x"]
    shaped = [name for name in free if example[name].dtype.kind == "f" and example[name].ndim > 1]
    if name := next(iter(named + shaped), ""):
        roles.features, roles.of[name] = name, Role.FEATURES
