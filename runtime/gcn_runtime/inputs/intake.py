"""From the arguments of a call to what the engine is fed: bound, checked and in order."""

from typing import Any

import numpy as np

from gcn_runtime.contract import Feeds
from gcn_runtime.graph import Graph
from gcn_runtime.inputs.binding import Binder
from gcn_runtime.inputs.ordering import with_ordered_edges
from gcn_runtime.inputs.validation import Lengths, check_values, conformed

MOST_LAYOUTS = 2**12


class Intake:
    """Remembers the types and shapes that passed unchanged, and then checks only the values.

    On a molecule, that saves a tenth of the call.
    """

    def __init__(self, binder: Binder) -> None:
        self._binder, self._contract = binder, binder.contract
        self._passed: dict[tuple[Any, ...], Lengths] = {}

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Feeds:
        contract = self._contract
        layout = tuple([type(a) is np.ndarray and (a.dtype, a.shape) for a in args])
        given = dict(zip(contract.positions, args, strict=False))
        if not kwargs and (lengths := self._passed.get(layout)) is not None:
            check_values(contract, given, lengths, None)
            return with_ordered_edges(contract, given)
        feeds, lengths = conformed(contract, self._binder.bind(args, kwargs))
        is_unchanged = all(array is given.get(name) for name, array in feeds.items())
        if is_unchanged and len(args) == len(feeds) and len(self._passed) < MOST_LAYOUTS:
            self._passed[layout] = lengths
        ids = args[0].ids if args and isinstance(args[0], Graph) else None
        check_values(contract, feeds, lengths, ids)
        return with_ordered_edges(contract, feeds)
