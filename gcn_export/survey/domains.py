"""From the uses of an input to the values that each of its columns may hold."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from gcn_export.survey.findings import Axis, Column, Findings, Length, Purpose, Use
from gcn_runtime.contract import Array


@dataclass(frozen=True)
class Domain:
    """What the program does with one column, or with all of an input that has no columns."""

    values: Array
    ends: tuple[Length, ...]
    """The lengths that its values must stay below. None of them follows from another."""
    least: int
    purpose: Purpose | None
    counted: frozenset[Length]
    """The lengths of its tables that the values set themselves, as in `batch.max() + 1`."""
    safe_end: int | None
    """If the program filters the values before it looks some up, the size of the least table."""

    @property
    def axis(self) -> Axis | None:
        """The axis whose rows it names. A free one goes before a number."""
        axes = [end.axis for end in self.ends if end.axis is not None]
        return min(axes, key=lambda axis: isinstance(axis, int), default=None)


@dataclass(frozen=True)
class Indexing:
    column_axis: int | None
    columns: dict[int | None, Domain]

    @property
    def purpose(self) -> Purpose | None:
        purposes = [d.purpose for d in self.columns.values() if d.purpose is not None]
        return max(purposes, default=None)


def indexing_of(name: str, array: Array, findings: Findings) -> Indexing:
    axis = _column_axis(name, array, findings)
    if axis is None:
        return Indexing(
            None, {None: _domain(array, findings.uses.get(Column(name), set()), findings)}
        )
    columns: dict[int | None, Domain] = {}
    for place in range(array.shape[axis]):
        uses = findings.uses.get(Column(name, axis, place)) or set()
        columns[place] = _domain(array.take(place, axis), uses, findings, is_column=True)
    return Indexing(axis, columns)


def _column_axis(name: str, array: Array, findings: Findings) -> int | None:
    """The axis that the program picks from, or that makes pairs. An axis of rows is neither."""
    is_used = Column(name) in findings.uses
    if array.ndim < 2 or array.dtype.kind == "b" or (array.dtype.kind == "f" and not is_used):
        return None
    shape = findings.shapes[name]
    rows = {symbol for uses in findings.uses.values() for use in uses for symbol in use.end.symbols}
    axes = [
        n
        for n in {array.ndim - 1, 0 if array.ndim == 2 else array.ndim - 1}
        if shape[n] not in rows
    ]
    picked = [n for n in axes if (name, n) in findings.picked]
    if picked:
        return min(picked, key=lambda n: (isinstance(shape[n], str), array.shape[n], n))
    pairs = [n for n in sorted(axes) if array.shape[n] == 2 and array.ndim == 2]
    if not is_used:
        return pairs[0] if pairs[:1] == [0] else None
    return pairs[0] if pairs else None


def _domain(
    values: Array, uses: set[Use], findings: Findings, *, is_column: bool = False
) -> Domain:
    lengths = findings.lengths
    lowest, highest = (int(values.min()), int(values.max())) if values.size else (0, -1)
    sums = [use for use in uses if use.end.kind == "sum" and use.certainty != "computed"]
    fitting = [use for use in sums if highest < use.end.at(lengths)]
    missed = [
        use.end.at(lengths) for use in sums if use not in fitting and use.certainty == "exact"
    ]
    ends = {use.end for use in fitting if use.end.symbols or not missed}
    counted = frozenset(u.end for u in uses if u.end.kind == "of values" and u.certainty == "exact")
    if is_column and not (ends or counted or missed):
        ends = _shortest_factor(uses, highest, lengths)
    least = max((use.least for use in fitting), default=0)
    return Domain(
        values,
        tuple(sorted((e for e in ends if not any(_implies(o, e) for o in ends)), key=repr)),
        min(least, lowest) if values.size else least,
        max((use.purpose for use in uses), default=None),
        counted,
        min(missed, default=None),
    )


def _implies(tighter: Length, other: Length) -> bool:
    is_part = not Counter(tighter.symbols) - Counter(other.symbols)
    return tighter != other and is_part and tighter.plus <= other.plus


def _shortest_factor(uses: set[Use], highest: int, lengths: Mapping[str, int]) -> set[Length]:
    """For `edge_index + graph * nodes` and the like: the least axis of the table that has room."""
    symbols = {s for use in uses if use.end.kind != "of values" for s in use.end.symbols}
    roomy = sorted((lengths[symbol], symbol) for symbol in symbols if highest < lengths[symbol])
    return {Length.of(symbol) for _, symbol in roomy[:1]}
