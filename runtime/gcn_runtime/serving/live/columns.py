"""The inputs that have an entry for each node, or for each edge, of a live graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gcn_runtime.contract import Array, Contract, Feeds, TensorSpec
from gcn_runtime.errors import InputError
from gcn_runtime.inputs.intake import Intake
from gcn_runtime.serving.live.growing import Growing


class Columns:
    """The `specs` along one `axis`, which start from their `feeds`."""

    def __init__(self, specs: list[TensorSpec], axis: str, feeds: Feeds) -> None:
        self._axis = axis
        self.arrays = {s.name: Growing(feeds[s.name], s.shape.index(axis)) for s in specs}
        others = {
            name: size
            for spec in specs
            for name, size in zip(spec.shape, feeds[spec.name].shape, strict=True)
            if isinstance(name, str) and name != axis
        }
        # A change is checked as a call to a file that took only this input would be.
        self._intakes = {
            spec.name: Intake(Contract((_as_part(spec, axis),), (), (), fixed_sizes=others))
            for spec in specs
        }

    @property
    def values(self) -> Feeds:
        return {name: array.values for name, array in self.arrays.items()}

    def checked(self, given: Mapping[str, Any], count: int | None) -> tuple[Feeds, int]:
        """The values of a change, and for how many they are, which is `count` if that is known."""
        feeds: Feeds = {}
        for name, value in given.items():
            if name not in self.arrays:
                held = ", ".join(self.arrays) or "nothing"
                raise InputError(
                    f"The model would ignore {name}: for {self._axis} it takes {held}."
                )
            feeds |= self._intakes[name].feeds({name: value})
            length = feeds[name].shape[self.arrays[name].axis]
            if count not in (None, length):
                raise InputError(
                    f"{name} is for {length} {self._axis}, but the change has {count}."
                )
            count = length
        return feeds, count or 0

    def require_all(self, given: Mapping[str, Any]) -> None:
        if missing := [name for name in self.arrays if name not in given]:
            raise InputError(f"New {self._axis} need their {' and '.join(missing)}.")

    def append(self, feeds: Feeds) -> None:
        for name, array in self.arrays.items():
            array.append(feeds[name])

    def assign(self, places: Array, feeds: Feeds) -> None:
        for name, values in feeds.items():
            self.arrays[name].assign(places, values)

    def taken(self, feeds: Feeds, places: Array) -> Feeds:
        return {name: a.take(places, self.arrays[name].axis) for name, a in feeds.items()}

    def vectors(self, feeds: Feeds) -> list[Array]:
        """Each number that an entry holds, for all entries."""
        arrays = (np.moveaxis(a, self.arrays[name].axis, -1) for name, a in feeds.items())
        return [array[place] for array in arrays for place in np.ndindex(array.shape[:-1])]

    def keep(self, places: Array) -> None:
        kept = self.taken(self.values, places)
        self.arrays = {name: Growing(kept[name], old.axis) for name, old in self.arrays.items()}


def _as_part(spec: TensorSpec, axis: str) -> TensorSpec:
    """Unlike a graph, a change may have no nodes."""
    return replace(spec, shape=tuple("changes" if each == axis else each for each in spec.shape))
