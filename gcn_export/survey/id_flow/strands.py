"""A tensor's *strands*: which column of which input it holds, where, and with what added.

Operators that only move values pass strands on. Other arithmetic leaves them *computed*.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import sympy

from gcn_export.survey.findings import Column

MOST_COLUMNS = 256


class Strand(NamedTuple):
    column: Column
    at: int | None = None
    """The axis, counted from the end, along which it lies at `place`. None for anywhere."""
    place: int = 0
    offset: Any = sympy.S.Zero
    """What has been added to it, or None if it is computed in another way."""


Strands = frozenset[Strand]


def with_axes(strands: Iterable[Strand], moved: Callable[[int], int | None]) -> Strands:
    axes = {at: moved(at) for at in {strand.at for strand in strands} if at is not None}
    return frozenset(
        strand._replace(at=(at := axes.get(strand.at or 0)), place=strand.place * (at is not None))
        for strand in strands
    )


def anywhere(strands: Strands, at: int | None = None, *, is_computed: bool = False) -> Strands:
    """The same strands, with their places along the axis `at`, or along all, no longer known."""
    strands = with_axes(strands, lambda own: None if at in (None, own) else own)
    return frozenset(s._replace(offset=None) for s in strands) if is_computed else strands
