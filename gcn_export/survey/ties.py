"""Joining the axes that are one although no shape says so, as when the same ids index both."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

from gcn_export.survey.findings import Axis, Findings, Length


def same_ids(findings: Findings) -> list[tuple[Axis, Axis]]:
    """Pairs of axes that one column indexes, and that the example gives one length."""
    pairs: list[tuple[Axis, Axis]] = []
    has_columns = {name for name, _ in findings.picked}
    for column, uses in findings.uses.items():
        is_pure = (column.name, column.axis) in findings.picked or column.name not in has_columns
        is_row = column.axis is not None and _is_longest(findings, column.name, column.axis)
        axes = {use.end.axis for use in uses if use.certainty != "computed"}
        symbols = sorted(axis for axis in axes if isinstance(axis, str))
        if is_pure and not is_row:
            pairs += [
                p for p in combinations(symbols, 2) if len({findings.lengths[s] for s in p}) == 1
            ]
    return pairs


def _is_longest(findings: Findings, name: str, axis: int) -> bool:
    """A model that picks `edge_index[:, 0]` as well as its rows does not make columns of edges."""
    sizes = [Length.of(each).at(findings.lengths) for each in findings.shapes[name]]
    picked = [n for n in range(len(sizes)) if (name, n) in findings.picked]
    return len(picked) > 1 and axis != min(picked, key=sizes.__getitem__)


def tied(findings: Findings, pairs: list[tuple[Axis, Axis]]) -> Findings:
    """The findings with one symbol for the two of each pair, or the number if one is a number."""
    roots: dict[Axis, Axis] = {}

    def root(axis: Axis) -> Axis:
        return root(roots[axis]) if axis in roots else axis

    for pair in pairs:
        kept, other = sorted(map(root, pair), key=lambda axis: isinstance(axis, str))
        if kept != other and isinstance(other, str):
            roots[other] = kept
    joined = {symbol: root(symbol) for symbol in roots}
    return replace(
        findings,
        shapes={name: tuple(map(root, shape)) for name, shape in findings.shapes.items()},
        outputs=[tuple(renamed(size, joined) for size in shape) for shape in findings.outputs],
        uses={
            column: {use._replace(end=renamed(use.end, joined)) for use in uses}
            for column, uses in findings.uses.items()
        },
        paired={str(root(symbol)) for symbol in findings.paired},
        steps={str(root(symbol)): step for symbol, step in findings.steps.items()},
    )


def renamed(length: Length, axes: Mapping[Axis, Axis]) -> Length:
    parts = [axes.get(symbol, symbol) for symbol in length.symbols]
    numbers = sum(part for part in parts if isinstance(part, int)) * (length.kind == "sum")
    symbols = tuple(sorted(part for part in parts if isinstance(part, str)))
    return replace(length, symbols=symbols, plus=length.plus + numbers)
