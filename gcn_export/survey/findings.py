"""What a trace shows about the inputs, before anything has a name or a role."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

Axis = str | int
"""A symbol for a length that the program leaves free, or the number that it demands."""


@dataclass(frozen=True)
class Length:
    """`sum(symbols) + plus`, or some other function of the `symbols`, or one of the values."""

    symbols: tuple[str, ...] = ()
    plus: int = 0
    kind: Literal["sum", "other", "of values"] = "sum"

    @classmethod
    def of(cls, axis: Axis) -> Length:
        return cls(plus=axis) if isinstance(axis, int) else cls((axis,))

    @property
    def axis(self) -> Axis | None:
        if self.kind != "sum" or len(self.symbols) + bool(self.plus) > 1:
            return None
        return self.symbols[0] if self.symbols else self.plus

    def at(self, lengths: Mapping[str, int]) -> int:
        return sum(lengths[symbol] for symbol in self.symbols) + self.plus


class Purpose(IntEnum):
    READS = 0
    COUNTS = 1
    SENDS_ROWS = 2


class Use(NamedTuple):
    """Values of an input reach an index, for which they must lie from `least` to below `end`."""

    end: Length
    purpose: Purpose
    least: int = 0
    certainty: Literal["exact", "if it fits", "computed"] = "exact"


class Column(NamedTuple):
    """One place along an `axis` of an input or, without those, all of the input."""

    name: str
    axis: int | None = None
    place: int | None = None


@dataclass
class Findings:
    shapes: dict[str, tuple[Axis, ...]]
    lengths: dict[str, int]
    """The length that each symbol has in the example."""
    outputs: list[tuple[Length, ...]] = field(default_factory=list)
    uses: dict[Column, set[Use]] = field(default_factory=dict)
    picked: set[tuple[str, int]] = field(default_factory=set)
    """The inputs' axes from which the program picks single places, as in `edge_index[0]`."""
    compared: dict[str, int] = field(default_factory=dict)
    """The largest constant to which an input is compared, as in `edge_type == 3`."""
    paired: set[str] = field(default_factory=set)
    """The symbols that some tensor has twice, as a matrix of distances does."""
    steps: dict[str, int] = field(default_factory=dict)
    """The number of which a symbol must be a multiple."""
    entangled: set[tuple[str, int]] = field(default_factory=set)
    """The inputs' axes that are held at their length, since one is a function of another."""
