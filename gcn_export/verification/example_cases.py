"""Cases made from the user's example, which meet the model's demands where random graphs do not."""

from collections.abc import Iterator

import numpy as np

from gcn_export.signature import ModelUnderTest
from gcn_export.verification.rearranging import (
    can_rearrange,
    length_of,
    side_by_side,
    with_rows,
    without_empty_graphs,
)
from gcn_runtime.contract import Feeds, Role, edge_axes, node_sets

MOST_NODES = 1_000
TILED_NODES, TILED_EDGES, MOST_COPIES = 1_100, 9_000, 500


def variations(subject: ModelUnderTest, seed: int) -> Iterator[tuple[str, Feeds]]:
    specs, random = subject.inputs, np.random.RandomState(seed)
    sets = [
        axis for axis in node_sets(specs) if subject.varies(axis) and can_rearrange(specs, axis)
    ]
    if not sets or not (edge_axes(specs) or any(spec.role is Role.ADJACENCY for spec in specs)):
        return
    small = _cut_down(subject, subject.example, sets, most=MOST_NODES)
    yield "the example, renumbered", _renumbered(subject, small, sets, random)
    half = max(length_of(specs, small, axis) for axis in sets) * 2 // 3
    yield "the example, cut down", _cut_down(subject, small, sets, most=max(half, 1))
    if axes := _joinable_axes(subject):
        yield "the example, side by side", side_by_side(specs, small, axes, 3 if half < 200 else 2)


def large_variation(subject: ModelUnderTest) -> Feeds | None:
    """Enough copies of the example to reach a file's tiles, unless it does so alone."""
    specs, sizes, axes = subject.inputs, subject.example_sizes, _joinable_axes(subject)
    nodes = max((sizes[axis] for axis in node_sets(specs)), default=0)
    edges = max((sizes[axis] for axis in edge_axes(specs)), default=0)
    if not (axes and nodes and edges):
        return None
    copies = min(max(TILED_NODES // nodes, TILED_EDGES // edges) + 1, MOST_COPIES)
    return side_by_side(specs, subject.example, axes, copies) if copies > 1 else None


def _joinable_axes(subject: ModelUnderTest) -> list[str]:
    specs = subject.inputs
    named = [axis for spec in specs for axis in (*spec.named_axes, *(i.axis for i in spec.ids))]
    axes = [axis for axis in dict.fromkeys(named) if axis and axis != "batch"]
    is_free = all(subject.varies(axis) and can_rearrange(specs, axis) for axis in axes)
    return axes if is_free else []


def _cut_down(subject: ModelUnderTest, feeds: Feeds, sets: list[str], *, most: int) -> Feeds:
    """The same share of the first nodes of each set, so that the largest has at `most`."""
    specs = subject.inputs
    lengths = {axis: length_of(specs, feeds, axis) for axis in sets}
    if (largest := max(lengths.values())) <= most:
        return feeds
    for axis, length in lengths.items():
        kept = -(-length * most // largest)
        if span := subject.contract.size_ranges.get(axis):
            kept = min(span.near(kept), length)
        feeds = with_rows(specs, feeds, axis, np.arange(min(kept, length_of(specs, feeds, axis))))
    return without_empty_graphs(specs, feeds)


def _renumbered(
    subject: ModelUnderTest, feeds: Feeds, sets: list[str], random: np.random.RandomState
) -> Feeds:
    """The nodes in another order. Whatever ids were sorted are then sorted again."""
    specs, given = subject.inputs, feeds
    for axis in sets:
        feeds = with_rows(specs, feeds, axis, random.permutation(length_of(specs, feeds, axis)))
    for spec in sorted(specs, key=lambda spec: spec.role is not Role.BATCH):
        is_list = len(spec.named_axes) == 1 and spec.shape[-1] in spec.named_axes
        if not (spec.ids and is_list and len(spec.shape) <= 2 and subject.varies(spec.shape[-1])):
            continue
        axis, before = spec.named_axes[0], np.atleast_2d(given[spec.name])
        for row in np.flatnonzero((np.diff(before) >= 0).all(1))[:1]:
            if can_rearrange(specs, axis):
                order = np.atleast_2d(feeds[spec.name])[row].argsort(kind="stable")
                feeds = with_rows(specs, feeds, axis, order)
    return feeds
