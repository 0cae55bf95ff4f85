"""A trace in which every axis of every input is a symbol of its own, and what it shows.

The symbols that the program equates end up as one, and those that meet a weight end up as numbers.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations, count
from typing import Any

import sympy
import torch

from gcn_export import internals
from gcn_export.capture import Sketch, sketch
from gcn_export.capture.diagnosis import Untraceable
from gcn_export.errors import ExportError
from gcn_export.signature import ModelUnderTest
from gcn_export.survey.findings import Axis, Findings, Length
from gcn_export.survey.id_flow.flow import IdFlow

Shapes = Mapping[str, tuple[int, ...]]

_NO_LENGTH = (0, 1)


def surveyed(subject: ModelUnderTest) -> Findings:
    """`subject` has a name of its own for each axis."""
    errors: list[ExportError] = []
    for shapes, least in _attempts(subject):
        try:
            return _findings(subject, sketch(subject, shapes, least=least))
        except ExportError as error:
            if isinstance(error.__cause__, Untraceable):
                raise
            errors.append(error)
    raise errors[-1]


def _attempts(subject: ModelUnderTest) -> Iterator[tuple[Shapes, int]]:
    """An empty axis would take shortcuts, and one of length 1 would broadcast, so rows are added.

    The example's own lengths come last, for a model that does broadcast them.
    """
    shapes = {name: array.shape for name, array in subject.example.items()}
    taken = {size for shape in shapes.values() for size in shape}
    unused = (size for size in count(6, 2) if size not in taken)
    longer = {size: next(unused) for size in _NO_LENGTH}

    def stretched(name: str, *, ones: bool) -> tuple[int, ...]:
        shape, are_ids = shapes[name], subject.example[name].dtype.kind == "i"
        return tuple(
            longer[size]
            if size == 0 or (size == 1 and ones and (n == 0 or (are_ids and shape[0] == 2)))
            else size
            for n, size in enumerate(shape)
        )

    rows, filled = ({name: stretched(name, ones=ones) for name in shapes} for ones in (True, False))
    yield rows, 0
    if filled != rows:
        yield filled, 0
    yield filled, 2


def _findings(subject: ModelUnderTest, traced: Sketch) -> Findings:
    given = {
        (name, n): (_expression(size), subject.example[name].shape[n])
        for name, node in traced.inputs.items()
        for n, size in enumerate(node.meta["val"].shape)
    }
    lengths = {size: length for size, length in given.values() if size.is_Symbol}
    leading = {
        size
        for (name, n), (size, _) in given.items()
        if n == 0 or subject.example[name].dtype.kind == "i"
    }
    widths = {symbol: sympy.Integer(lengths[symbol]) for symbol in lengths.keys() - leading}
    equal, held = _solved(traced.conditions, lengths, widths)
    # A file has no way to say that one axis is twice, or one more than, another.
    held |= {s for size, _ in given.values() if not size.is_Symbol for s in size.free_symbols}
    known = {symbol: sympy.Integer(lengths[symbol]) for symbol in held & lengths.keys()}
    entangled = {place for place, (size, _) in given.items() if size.free_symbols & held}

    def measure(size: Any) -> Length:
        size = sympy.expand(_expression(size).xreplace(equal).xreplace(known))
        found, plain = (_length(each, lengths) for each in (size, size.xreplace(widths)))
        return plain if found.kind == "other" and plain.axis else found  # As after `view(-1, F)`.

    def axis(name: str, n: int) -> Axis:
        size, length = given[name, n]
        found = measure(size).axis if size.is_Symbol else None
        return length if found is None else found

    findings = Findings(
        {name: tuple(axis(name, n) for n in range(a.ndim)) for name, a in subject.example.items()},
        {str(symbol): length for symbol, length in lengths.items()},
        outputs=[tuple(map(measure, output.meta["val"].shape)) for output in traced.outputs],
        paired=set(_paired_symbols(traced.graph)),
        steps=dict(
            _steps([each.xreplace(equal).xreplace(widths) for each in traced.conditions], lengths)
        ),
        entangled=entangled,
    )
    IdFlow(findings, measure, traced.constants).follow(traced.graph, traced.inputs)
    return findings


def _solved(
    conditions: list[Any], lengths: Mapping[Any, int], widths: Mapping[Any, Any]
) -> tuple[dict[Any, Any], set[Any]]:
    """What the equations that torch left open make of each symbol, and the symbols in the others.

    `mask.view(B, N, 1)` equates two products, whose factors are paired by their lengths.
    """
    equal: dict[Any, Any] = {}
    unsolved = set()
    for condition in conditions:
        condition = _as_equation(condition.xreplace(equal), lengths)
        symbols = condition.free_symbols
        if not (condition.is_Equality and len(symbols) > 1 and symbols <= lengths.keys()):
            continue
        left, right = ([s for s in lengths if s in side.free_symbols] for side in condition.args)
        pairs: dict[Any, Any] = {}
        for symbol in (symbol for symbol in right if symbol not in left):
            partners = (
                s
                for s in left
                if lengths[s] == lengths[symbol] and s not in {*right, *pairs.values()}
            )
            if partner := next(partners, None):
                pairs[symbol] = partner
        rest = {s: widths[s] for s in symbols & widths.keys() - {*pairs, *pairs.values()}}
        alike = (
            {b: a} for a, b in combinations(sorted(rest, key=str), 2) if lengths[a] == lengths[b]
        )
        for solution in (pairs, *(pairs | each for each in alike), pairs | rest):
            if sympy.expand((condition.lhs - condition.rhs).xreplace(solution)) == 0:
                equal = {old: new.xreplace(solution) for old, new in equal.items()} | solution
                break
        else:
            if len(symbols - widths.keys()) > 1:
                unsolved |= symbols
    return equal, unsolved


def _as_equation(condition: Any, lengths: Mapping[Any, int]) -> Any:
    """A scatter only asks for no fewer values than ids. A file can say equal, or nothing."""
    is_bound = isinstance(condition, sympy.Le | sympy.Ge) and {*condition.args} <= lengths.keys()
    is_tight = is_bound and lengths[condition.lhs] == lengths[condition.rhs]
    return sympy.Eq(*condition.args) if is_tight else condition


def _expression(size: Any) -> Any:
    return internals.expression_of(size) if isinstance(size, torch.SymInt) else sympy.sympify(size)


def _length(size: Any, lengths: Mapping[Any, int]) -> Length:
    if not size.free_symbols <= lengths.keys():
        return Length((str(size),), kind="of values")
    plus, rest = size.as_coeff_Add()
    terms = rest.as_coefficients_dict() if rest != 0 else {}
    if all(term.is_Symbol and times.is_Integer and times > 0 for term, times in terms.items()):
        symbols = (str(term) for term, times in terms.items() for _ in range(times))
        return Length(tuple(sorted(symbols)), int(plus))
    return Length(tuple(sorted(map(str, size.free_symbols))), kind="other")


def _paired_symbols(graph: torch.fx.Graph) -> Iterator[str]:
    for node in graph.nodes:
        shape = getattr(node.meta.get("val"), "shape", ())
        symbols = [str(_expression(size)) for size in shape if isinstance(size, torch.SymInt)]
        yield from (symbol for symbol in symbols if symbols.count(symbol) > 1)


def _steps(conditions: list[Any], lengths: Mapping[Any, int]) -> Iterator[tuple[str, int]]:
    """Conditions such as `Mod(edges, 2) == 0`, which `h.view(-1, 2, F)` leaves."""
    for condition in conditions:
        if not (condition.is_Equality and len(condition.free_symbols) == 1):
            continue
        (symbol,) = condition.free_symbols
        for step in sympy.divisors(lengths.get(symbol) or 1):
            if all(
                condition.xreplace({symbol: sympy.Integer(step * n)}) == sympy.true
                for n in (2, 3, 5)
            ):
                if step > 1:
                    yield str(symbol), step
                break
