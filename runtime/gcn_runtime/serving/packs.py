"""Running many small graphs as one, side by side."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from gcn_runtime.contract import Array, Contract, Feeds, Ids, Role, TensorSpec, node_sets
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import as_array
from gcn_runtime.inputs.binding import Bound
from gcn_runtime.inputs.intake import Intake, Run
from gcn_runtime.inputs.shapes import require_in_range

PACK_BYTES = 2**20  # Of inputs: small enough for each layer's output to stay in the cache.
PACK_GRAPHS = 256


class Misfit(ValueError):
    """Some member of a pack is not, as it stands, a valid input."""


def can_pack(inputs: tuple[TensorSpec, ...], outputs: tuple[TensorSpec, ...]) -> bool:
    """Whether each tensor has exactly one axis along which graphs can be joined or split."""
    known = {axis for spec in inputs for axis in spec.named_axes}
    known |= {ids.axes[0] for s in inputs if s.role is Role.BATCH for ids in s.ids if ids.axes}
    named = [spec.named_axes for spec in inputs + outputs]
    are_plain = all(ids.axis in known for spec in inputs for ids in spec.ids if ids.axes)
    return (
        bool(node_sets(inputs)) and are_plain and all(len(a) == 1 and a[0] in known for a in named)
    )


def run_in_packs(intake: Intake, run: Run, graphs: Iterable[Any]) -> Iterator[Sequence[Array]]:
    """The outputs of each graph. Members of a pack are checked one by one only if it fails."""
    contract, done = intake.contract, 0
    members = (_member(intake, number, graph) for number, graph in enumerate(graphs))
    for group in _groups(members) if contract.packable else ([member] for member in members):
        alone = (_run_alone(run, number, given) for number, given in enumerate(group, done))
        yield from (len(group) > 1 and _run_together(contract, run, group)) or alone
        done += len(group)


def _member(intake: Intake, number: int, graph: Any) -> Feeds:
    """A copy of the graph's inputs, since the caller may refill its arrays while a pack fills."""
    try:
        given = intake.binder.bind_one(graph)
        if type(given) is Bound:
            given.graph = None  # Or each graph of a long list would keep what was prepared for it.
        for name, value in given.items():
            given[name] = (value if type(value) is np.ndarray else as_array(name, value)).copy()
        return given
    except InputError as error:
        raise InputError(f"Graph {number}: {error}") from None


def _run_alone(run: Run, number: int, given: Feeds) -> list[Array]:
    try:
        return run(given)
    except InputError as error:
        raise InputError(f"Graph {number}: {error}") from None


def _run_together(
    contract: Contract, run: Run, group: list[Feeds]
) -> Iterator[Sequence[Array]] | None:
    with suppress(Misfit, InputError):
        feeds, lengths = _pack(contract.inputs, group)
        for axis in contract.size_ranges.keys() & lengths:
            for length in np.unique(lengths[axis]):
                require_in_range(contract, axis, length)
        return _unpack(contract.outputs, run(feeds), lengths)
    return None


def _groups(graphs: Iterable[Feeds]) -> Iterator[list[Feeds]]:
    """Consecutive groups of graphs, each of bounded size."""
    group: list[Feeds] = []
    size = 0
    for feeds in graphs:
        group.append(feeds)
        for array in feeds.values():
            size += array.nbytes
        if size >= PACK_BYTES or len(group) == PACK_GRAPHS:
            yield group
            group, size = [], 0
    if group:
        yield group


def _pack(specs: tuple[TensorSpec, ...], group: Sequence[Feeds]) -> tuple[Feeds, dict[str, Array]]:
    """One graph made of `group`, and the length that each member has along each named axis.

    It checks what packing would hide, such as an id that is too large for its own graph, and
    would name a node of the next.
    """
    packed: Feeds = {}
    lengths: dict[str, Array] = {}
    for spec in specs:
        packed[spec.name], own = _joined(spec, [feeds[spec.name] for feeds in group])
        if not np.array_equal(lengths.setdefault(_joining_axis(spec)[1], own), own):
            raise Misfit
    if "nodes" in lengths and not lengths["nodes"].all():
        raise Misfit
    for spec in sorted(specs, key=lambda spec: spec.role is not Role.BATCH):
        for ids in spec.ids:
            if ids.axis is not None:
                packed[spec.name] = _renumbered(spec, ids, packed[spec.name], lengths)
    return packed, lengths


def _renumbered(spec: TensorSpec, ids: Ids, joined: Array, lengths: dict[str, Array]) -> Array:
    """`joined`, with each member's `ids` moved past the rows of the members before it."""
    if joined.dtype.kind != "i":
        raise Misfit
    joined = joined.astype(np.int64, copy=False)
    position, axis = _joining_axis(spec)
    position -= ids.column is not None and spec.column_axis < position
    values, repeats = joined[spec.place_of(ids)].swapaxes(position, -1), lengths[axis]
    if spec.role is Role.BATCH:
        if not repeats.all():
            raise Misfit
        counts = np.maximum.reduceat(values, _starts(repeats)) + 1
        if not np.array_equal(lengths.setdefault(ids.axes[0], counts), counts):
            raise Misfit
    counts = lengths[ids.axes[0]]
    if (values < 0).any() or (values >= np.repeat(counts, repeats)).any():
        raise Misfit
    values += np.repeat(_starts(counts), repeats)
    return joined


def _unpack(
    specs: tuple[TensorSpec, ...], outputs: Sequence[Array], lengths: dict[str, Array]
) -> Iterator[tuple[Array, ...]]:
    """The outputs of each member of a pack."""
    parts = []
    for spec, output in zip(specs, outputs, strict=True):
        position, axis = _joining_axis(spec)
        spans = starmap(slice, pairwise([0, *lengths[axis].cumsum().tolist()]))
        leading = (slice(None),) * position
        parts.append([output[*leading, span] if leading else output[span] for span in spans])
    return zip(*parts, strict=True)


def _joined(spec: TensorSpec, arrays: list[Array]) -> tuple[Array, Array]:
    position = _joining_axis(spec)[0]
    try:
        joined = np.concatenate(arrays, axis=position)
    except ValueError:
        raise Misfit from None
    if joined.shape != (
        *spec.shape[:position],
        joined.shape[position],
        *spec.shape[position + 1 :],
    ):
        raise Misfit
    return joined, np.array([array.shape[position] for array in arrays])


def _joining_axis(spec: TensorSpec) -> tuple[int, str]:
    return next((i, axis) for i, axis in enumerate(spec.shape) if isinstance(axis, str))


def _starts(lengths: Array) -> Array:
    return np.asarray(lengths.cumsum() - lengths)
