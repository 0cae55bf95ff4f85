"""The path that every input takes on its way to an engine, whichever method it came by.

1. `binding` gives each input of the file its value, from arguments in any form or `nesting`.
2. `shapes` converts the values to arrays, and compares their shapes with the contract's.
3. `values` refuses bad `ids`, numbers that are not finite, and negative degrees.
4. `ordering` sorts the edges, for an engine that gains by it.

Queries and packs cut or join the inputs between the first step and the second.
"""

import math
from collections.abc import Callable, Set
from typing import Any, NamedTuple

import numpy as np

from gcn_runtime.contract import Array, Contract, Feeds, edge_axes
from gcn_runtime.graph.arrays import as_array
from gcn_runtime.inputs.binding import Binder, Bound
from gcn_runtime.inputs.ids import Limit, limits_of
from gcn_runtime.inputs.shapes import Lengths, conformed
from gcn_runtime.inputs.values import check_values

MOST_LAYOUTS = 2**12
SMALL_NODES, SMALL_EDGES = 400, 2000
"""Up to these, the fused engine's steps would take longer in Python than in their kernels."""

Run = Callable[[dict[str, Any]], list[Array]]
"""Takes bound inputs the rest of the way, and gives the file's outputs."""


class Sizes(NamedTuple):
    """What follows from the types and shapes of the inputs."""

    lengths: Lengths
    limits: list[Limit]
    nodes: int
    edges: int
    """The longest axis that is not one of edges, and the longest that is."""
    scale: float
    """The larger of the two, as a share of what it may be in a small input."""
    numbers: int
    """How many they hold in all, counting a sparse matrix's zeros."""
    sparse: list[str]


class Intake:
    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.binder = Binder(contract)
        self._names = [spec.name for spec in contract.inputs]
        self._edge_axes = {*edge_axes(contract.inputs)}
        self._other_axes = {
            a for spec in contract.inputs for a in spec.named_axes
        } - self._edge_axes
        # Types and shapes that needed no change skip step 2, which is a tenth of a small call.
        self._fitting_layouts: dict[tuple[Any, ...], Sizes] = {}

    def feeds(self, given: dict[str, Any]) -> Feeds:
        """The inputs that `binder` has bound, after steps 2 and 3."""
        return self.checked(given, *self.shaped(given))

    def shaped(self, given: dict[str, Any]) -> tuple[Feeds, Sizes]:
        """Step 2."""
        layout = tuple(
            [type(a := given[n]) is np.ndarray and (a.dtype, a.shape) for n in self._names]
        )
        if sizes := self._fitting_layouts.get(layout):
            return given, sizes
        feeds, lengths = conformed(self.contract, given)
        nodes = max((lengths[axis][0] for axis in self._other_axes), default=0)
        edges = max((lengths[axis][0] for axis in self._edge_axes), default=0)
        numbers = sum(math.prod(value.shape) for value in feeds.values())
        sparse = [name for name, value in feeds.items() if not isinstance(value, np.ndarray)]
        limits = limits_of(self.contract.inputs, lengths)
        scale = max(nodes / SMALL_NODES, edges / SMALL_EDGES)
        sizes = Sizes(lengths, limits, nodes, edges, scale, numbers, sparse)
        fits = all(layout) and all(feeds[name] is given[name] for name in self._names)
        if fits and len(self._fitting_layouts) < MOST_LAYOUTS:
            self._fitting_layouts[layout] = sizes
        return feeds, sizes

    def checked(
        self, given: dict[str, Any], feeds: Feeds, sizes: Sizes, spared: Set[str] = frozenset()
    ) -> Feeds:
        """Step 3, except for the inputs `spared`, which an engine checks and may take sparse."""
        ids = given.ids if type(given) is Bound else None
        check_values(self.contract, feeds, sizes.lengths, sizes.limits, ids, spared)
        for name in sizes.sparse:
            if name not in spared:
                feeds = feeds | {name: as_array(name, feeds[name])}
        return feeds
