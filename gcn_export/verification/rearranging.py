"""Other inputs made of given ones: some rows, other numbers, several copies.

They keep what the model may demand of a graph, such as that no edge is repeated.
"""

from collections.abc import Iterator

import numpy as np

from gcn_runtime.contract import Array, Feeds, Role, TensorSpec

Specs = tuple[TensorSpec, ...]


def length_of(specs: Specs, feeds: Feeds, axis: str) -> int:
    """Where no input has the axis, the ids that name its rows say how long it is."""
    for spec in (spec for spec in specs if axis in spec.shape):
        return int(feeds[spec.name].shape[spec.shape.index(axis)])
    return 1 + max((int(ids.max(initial=-1)) for _, ids in _ids_of(specs, feeds, axis)), default=-1)


def can_rearrange(specs: Specs, axis: str) -> bool:
    """Whether each id that depends on the axis is the plain number of a row of it alone."""
    return all(
        ids.axis and not any(o.axes and o is not ids and o.column == ids.column for o in spec.ids)
        for spec in specs
        for ids in spec.ids
        if axis in ids.axes
    )


def with_rows(specs: Specs, feeds: Feeds, axis: str, rows: Array) -> Feeds:
    """Only these `rows` of an axis, in this order. Whatever names a dropped row goes too."""
    number = np.full(length_of(specs, feeds, axis), -1)
    number[rows] = np.arange(len(rows))
    taken = {name: array.copy() for name, array in feeds.items()}
    for spec in specs:
        for position in (n for n, name in enumerate(spec.shape) if name == axis):
            taken[spec.name] = taken[spec.name].take(rows, position)
    for _, ids in _ids_of(specs, taken, axis):
        ids[...] = number[ids.astype(np.int64)]
    for spec in specs:
        for place in {str(i.column): spec.place_of(i) for i in spec.ids if i.axis == axis}.values():
            is_lost = np.zeros(taken[spec.name].shape, bool)
            is_lost[place] = taken[spec.name][place] < 0
            if is_lost.any():
                taken = _without_lost(specs, taken, spec, is_lost, axis)
    return taken


def _without_lost(specs: Specs, feeds: Feeds, spec: TensorSpec, is_lost: Array, axis: str) -> Feeds:
    own = next((name for name in spec.named_axes if name != axis), None)
    if own is None or not can_rearrange(specs, own):  # Its rows must stay, so they name row 0.
        return {**feeds, spec.name: np.where(is_lost, 0, feeds[spec.name]).astype(spec.dtype)}
    others = tuple(n for n, name in enumerate(spec.shape) if name != own)
    return with_rows(specs, feeds, own, np.flatnonzero(~is_lost.any(others)))


def without_empty_graphs(specs: Specs, feeds: Feeds) -> Feeds:
    batches = [spec for spec in specs if spec.role is Role.BATCH]
    for axis in {ids.axis for spec in batches for ids in spec.ids if ids.axis}:
        used = np.unique(np.concatenate([ids.ravel() for _, ids in _ids_of(specs, feeds, axis)]))
        feeds = with_rows(specs, feeds, axis, used)
    return feeds


def side_by_side(specs: Specs, feeds: Feeds, axes: list[str], copies: int) -> Feeds:
    """That many copies along each of the `axes`, of which each names its own rows."""
    lengths = {axis: length_of(specs, feeds, axis) for axis in axes}
    joined = {}
    for spec in specs:
        positions = [n for n, name in enumerate(spec.shape) if name in lengths]
        array = feeds[spec.name]
        shape = [size * (copies if n in positions else 1) for n, size in enumerate(array.shape)]
        joined[spec.name] = np.zeros(shape, array.dtype)
        for copy in range(copies if positions else 1):
            moved = array.copy()
            for ids in (ids for ids in spec.ids if ids.axis in lengths):
                moved[spec.place_of(ids)] += copy * lengths[ids.axes[0]]
            block = tuple(
                slice(copy * size, (copy + 1) * size) if n in positions else slice(None)
                for n, size in enumerate(array.shape)
            )
            joined[spec.name][block] = moved
    return joined


def _ids_of(specs: Specs, feeds: Feeds, axis: str) -> Iterator[tuple[TensorSpec, Array]]:
    """Views of the parts of the inputs that name rows of the axis."""
    for spec in specs:
        yield from ((spec, feeds[spec.name][spec.place_of(i)]) for i in spec.ids if i.axis == axis)
