"""The path that every input takes on its way to an engine, whichever method it came by.

1. `binding` gives each input of the file its value, from arguments in any form or `nesting`.
2. `shapes` converts the values to arrays, and compares their shapes with the contract's.
3. `values` refuses bad `ids`, numbers that are not finite, and negative degrees.
4. `ordering` sorts the edges, where the contract allows it.

Queries and packs cut or join the inputs between the first step and the second.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gcn_runtime.contract import Array, Contract, Feeds
from gcn_runtime.inputs.binding import Binder, Bound
from gcn_runtime.inputs.ids import Limit, limits_of
from gcn_runtime.inputs.ordering import EdgeSorter
from gcn_runtime.inputs.shapes import Lengths, conformed
from gcn_runtime.inputs.values import check_values

MOST_LAYOUTS = 2**12

Run = Callable[[dict[str, Any]], list[Array]]
"""Takes bound inputs the rest of the way, and gives the file's outputs."""


class Intake:
    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.binder = Binder(contract)
        self._sorter = EdgeSorter(contract)
        self._names = [spec.name for spec in contract.inputs]
        # Types and shapes that needed no change skip step 2, which is a tenth of a small call.
        self._fitting_layouts: dict[tuple[Any, ...], tuple[Lengths, list[Limit]]] = {}

    def feeds(self, given: dict[str, Any], *, sort: bool = True) -> Feeds:
        """What the engine is fed for the inputs that `binder` has bound."""
        layout = tuple(
            [type(a := given[n]) is np.ndarray and (a.dtype, a.shape) for n in self._names]
        )
        feeds, sizes = given, self._fitting_layouts.get(layout)
        if sizes is None:
            feeds, lengths = conformed(self.contract, given)
            sizes = lengths, limits_of(self.contract.inputs, lengths)
            fits = all(feeds[name] is given[name] for name in self._names)
            if fits and len(self._fitting_layouts) < MOST_LAYOUTS:
                self._fitting_layouts[layout] = sizes
        check_values(self.contract, feeds, *sizes, given.ids if type(given) is Bound else None)
        return self._sorter.sorted(feeds) if sort else feeds
