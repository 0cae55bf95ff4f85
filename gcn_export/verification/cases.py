"""The graphs on which a file is tried. Each aims at one kind of fault."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gcn_export.signature import ModelUnderTest
from gcn_export.verification.budget import (
    LARGE_EDGES,
    LARGE_NODES,
    affordable_batch,
    affordable_shares,
)
from gcn_export.verification.example_cases import large_variation, variations
from gcn_export.verification.magnitudes import at_other_magnitudes
from gcn_export.verification.rearranging import length_of
from gcn_runtime import InputError, read_graph
from gcn_runtime.contract import (
    STRUCTURE_ROLES,
    Array,
    Feeds,
    Role,
    edge_axes,
    find_role,
    node_sets,
)
from gcn_runtime.files.readers.npz import read_arrays
from gcn_runtime.graph.arrays import has_negatives
from gcn_runtime.graph.edges import edges_of
from gcn_runtime.inputs.intake import Intake
from gcn_runtime.serving.synthetic import random_edges

LIKE_THE_EXAMPLE = "features like the example's"
HUB_NODES = 5_000
MOST_OTHER_ROWS, MOST_EMPTIED = 40, 2
TINY_EDGES, DENSE_EDGES = 24, 9_000  # Our files compute such graphs in ways of their own.


@dataclass(frozen=True)
class Case:
    name: str
    feeds: Feeds
    nodes: int | None
    edges: Array | None
    """The edges of the one graph, if the model takes one."""
    edge_count: int | None
    repeated: bool = False
    """Whether to run it again and again on several threads."""
    is_extreme: bool = False
    """Whether its values are of a size or a sign that the example need not have."""

    @classmethod
    def of(cls, subject: ModelUnderTest, name: str, feeds: Feeds, repeated: bool = False) -> Case:
        specs, nodes = subject.inputs, subject.contract.fixed_sizes.get("nodes")
        if sets := node_sets(specs):
            nodes = sum(length_of(specs, feeds, axis) for axis in sets)
        graph = edges_of(specs, feeds)
        edges = None if graph is None else graph[0]
        counts = [length_of(specs, feeds, axis) for axis in edge_axes(specs)]
        count = sum(counts) if counts else None if edges is None else edges.shape[1]
        return cls(name, feeds, nodes, edges, count, repeated)

    def on(self, subject: ModelUnderTest, feeds: Feeds) -> Case:
        return replace(
            Case.of(subject, self.name, feeds, self.repeated), is_extreme=self.is_extreme
        )

    @property
    def sizes(self) -> str:
        counts = {"nodes": self.nodes, "edges": self.edge_count}
        return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count is not None)

    @property
    def degrees(self) -> Array | None:
        if self.edges is None or has_negatives(self.edges):
            return None
        return np.bincount(self.edges[1], minlength=self.nodes or 0)


def users_cases(subject: ModelUnderTest, graphs: Sequence[Any]) -> list[Case]:
    named = [_named_feeds(subject, number, graph) for number, graph in enumerate(graphs, start=1)]
    names, cases = [name for name, _ in named], []
    for number, (graph, (name, feeds)) in enumerate(zip(graphs, named, strict=True), start=1):
        unique = name if names.count(name) == 1 else f"{graph} (graph {number})"
        cases.append(Case.of(subject, unique, feeds, repeated=True))
    return cases


def generated_cases(subject: ModelUnderTest, seed: int) -> Iterator[Case]:
    random = np.random.RandomState(seed)
    specs = subject.inputs
    graph_axes = {"nodes", "edges", *node_sets(specs), *edge_axes(specs)}
    others = sorted({axis for spec in specs for axis in spec.named_axes} - graph_axes)
    lists = [axis for axis in others if axis not in ("batch", "graphs")]

    def case(
        name: str, nodes: int, edges: int | Array, repeated: bool = False, **sizes: Any
    ) -> Case:
        longer = {axis: random.randint(2, 3 + min(nodes, MOST_OTHER_ROWS)) for axis in lists}
        feeds = subject.draw(nodes, edges, random.randint(2**31), **longer | sizes)
        return Case.of(subject, name, feeds, repeated)

    def extremes(usual: Case) -> Iterator[Case]:
        for name, feeds in at_other_magnitudes(subject, usual.feeds, random):
            yield replace(Case.of(subject, name, feeds), is_extreme=True)

    def range_ends(share: float) -> Iterator[Case]:
        for axis, span in subject.contract.size_ranges.items():
            affordable = (
                LARGE_EDGES * share if axis in edge_axes(specs) else 4 * LARGE_NODES * share**2
            )
            for word, size in (("fewest", span.least), ("most", span.most)):
                if size and (word == "fewest" or size <= affordable):
                    sizes: dict[str, Any] = {"nodes": 50, "edges": 200, axis: size}
                    yield case(f"the {word} {axis} allowed", **sizes)

    yield from (Case.of(subject, name, feeds) for name, feeds in variations(subject, seed))
    if not any(spec.role in {*STRUCTURE_ROLES, Role.RELATION} for spec in specs):
        most = affordable_batch(subject, subject.draw(1, 0, seed, **dict.fromkeys(others, 1)))
        usual: dict[str, Any] = dict.fromkeys(others, 2) if most < 7 else {}
        yield _like_the_example(subject, case(LIKE_THE_EXAMPLE, 50, 200, **usual), random)
        for size in sorted({1, 2, min(7, most), most}):
            sizes = dict.fromkeys(others, size)
            name = f"random inputs, size {size}" if others else f"random inputs, draw {size}"
            yield case(name, size, 0, repeated=size == most, **sizes)
        yield from extremes(case("", 30, 0, **usual))
        yield from range_ends(0.1)
        if any(spec.role is Role.BATCH for spec in specs):
            share = min(affordable_shares(subject).in_time, 0.2)
            yield case("many graphs", max(int(LARGE_NODES * share), 64), 0, graphs=40)
        return

    yield _like_the_example(subject, case(LIKE_THE_EXAMPLE, 50, 200), random)
    none = np.empty((2, 0), np.int64)
    sparse = random_edges(30, 60, random)
    sparse = sparse[:, sparse[0] != sparse[1]]
    ring = np.stack([np.arange(30), np.roll(np.arange(30), 1)])
    both_ways = np.concatenate([sparse, ring, sparse[::-1], ring[::-1]], axis=1)
    loops = np.tile(random.choice(30, 12, replace=False), (2, 1))
    untidy = replace(subject, tidy_by=None)
    alone = untidy.amended(size_ranges={}).draw(
        1, none, seed, **dict.fromkeys({*others, "graphs"}, 1)
    )
    yield Case.of(subject, "one node", alone)
    ranges = {
        axis: span
        for axis, span in subject.contract.size_ranges.items()
        if axis not in edge_axes(specs)
    }
    yield Case.of(subject, "no edges", untidy.amended(size_ranges=ranges).draw(6, none, seed))
    for axes in (edge_axes(specs), node_sets(specs)):
        for axis in [axis for axis in axes[1:] if axis != "nodes" and subject.varies(axis)][
            :MOST_EMPTIED
        ]:
            emptied: dict[str, Any] = {"nodes": 30, "edges": 200, axis: 0}
            yield case(f"no {axis}", **emptied)
    yield case("one edge", 3, np.array([[2], [1]]))
    yield case("tiny", 9, random_edges(7, TINY_EDGES, random) + 1)
    yield case("undirected", 30, np.unique(both_ways, axis=1))
    yield case("one-way edges", 30, np.concatenate([np.sort(sparse, axis=0), ring], axis=1))
    yield case("isolated nodes", 47, both_ways + 5)
    yield case("self-loops", 30, np.concatenate([both_ways, loops, loops[:, :3]], axis=1))
    yield case("repeated edges", 30, np.concatenate([both_ways, sparse, sparse[:, :9]], axis=1))

    yield case("a long path", 200, _long_path(200, random))
    yield from extremes(case("", 30, np.concatenate([both_ways, loops[:, :3]], axis=1)))

    shares = affordable_shares(subject)
    yield from range_ends(shares.in_memory)
    nodes = max(min(HUB_NODES, int(LARGE_NODES * shares.in_memory)), 64)
    star = np.stack([np.arange(1, nodes), np.zeros(nodes - 1, np.int64)])
    yield case("a hub", nodes, np.concatenate([star, star[::-1, ::2]], axis=1))
    yield case("many small parts", 600, _small_parts(600, random), graphs=40)
    yield case("dense", 64, random_edges(60, DENSE_EDGES, random) + 2)
    nodes = max(int(LARGE_NODES * shares.in_time), 64)
    large = random_edges(nodes, nodes * (LARGE_EDGES // LARGE_NODES), random)
    large[1, ::5] = nodes // 2  # Threads that race will meet here.
    yield case("large, on several threads", nodes, large, repeated=True)
    if subject.answer(subject.draw(30, 200, seed)) is None and (many := large_variation(subject)):
        yield Case.of(subject, "many copies of the example", many, repeated=True)


def _long_path(nodes: int, random: np.random.RandomState) -> Array:
    """A path both ways, with one-way shortcuts. A query reads little of it, and has a halo."""
    path, starts = np.arange(nodes - 1), random.randint(2, nodes - 2, nodes)
    shortcuts = [starts, starts + random.randint(-2, 3, nodes)]
    return np.concatenate([[path, path + 1], [path + 1, path], shortcuts], axis=1)


def _small_parts(nodes: int, random: np.random.RandomState) -> Array:
    sources = random.randint(0, nodes, 3 * nodes)
    return np.stack([sources, sources // 15 * 15 + random.randint(0, 15, len(sources))])


def _like_the_example(subject: ModelUnderTest, case: Case, random: np.random.RandomState) -> Case:
    """Other cases have features of unit size; real ones may be sparse, huge or tiny."""
    spec = find_role(subject.inputs, Role.FEATURES)
    if spec is not None and subject.example[spec.name].size and not any(i.axes for i in spec.ids):
        values = subject.example[spec.name]
        for axis, size in enumerate(case.feeds[spec.name].shape):
            if isinstance(spec.shape[axis], str):
                values = values.take(random.randint(0, values.shape[axis], size), axis)
        case.feeds[spec.name] = values
    return case


def _named_feeds(subject: ModelUnderTest, number: int, graph: Any) -> tuple[str, Feeds]:
    name = f"your graph {number}"
    if isinstance(graph, str | os.PathLike):
        path = Path(graph)
        name, arrays = path.name, read_arrays(path) if path.suffix == ".npz" else {}
        graph = (
            arrays if arrays.keys() == {spec.name for spec in subject.inputs} else read_graph(path)
        )
    try:
        intake = Intake(subject.contract)
        return name, intake.feeds(intake.binder.bind_one(graph))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
