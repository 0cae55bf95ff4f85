"""Proving that a condition on sizes holds on a whole range, by interval arithmetic."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import sympy

from gcn_export.internals import FloorDiv, Max, Min, Mod, PythonMod, bounds_of

Bounds = Mapping[Any, tuple[int, int]]
"""The least and the greatest value of each symbol."""

MOST_STEPS = 300
LONGEST_PERIOD = 256


def holds(condition: Any, bounds: Bounds) -> bool:
    if _by_intervals(condition, bounds):
        return True
    plain = condition.replace(lambda each: isinstance(each, Min | Max), partial(_winner, bounds))
    if plain.is_Relational and len(plain.free_symbols) > 1:  # As in `n * t != n`.
        plain = plain.func(sympy.factor(plain.lhs - plain.rhs), 0)
    return (plain != condition and _by_intervals(plain, bounds)) or _by_remainders(plain, bounds)


def furthest(start: int, end: int, is_proven: Callable[[int, int], bool]) -> int:
    """How far from `start` towards `end` a condition can be proven, piece by piece.

    Intervals cannot see that `n // 2 <= n` for all n at once, but can from 100 to 200.
    """
    direction, stride = (1 if end > start else -1), abs(end - start)
    for _ in range(MOST_STEPS):
        if (stride := min(stride, abs(end - start))) == 0:
            break
        ahead = start + direction * stride
        if is_proven(*sorted((start + direction, ahead))):
            start, stride = ahead, 2 * stride
        else:
            stride //= 2
    return start


def _by_intervals(condition: Any, bounds: Bounds) -> bool:
    return bool(bounds_of(condition, bounds)[0])


def _winner(bounds: Bounds, choice: Any) -> Any:
    """The argument that a minimum or maximum always is, as 1 for the `min(1, n)` of `x[1:]`."""
    sign = 1 if isinstance(choice, Max) else -1
    for own in choice.args:
        if all(bounds_of(sympy.expand(sign * (own - a)), bounds)[0] >= 0 for a in choice.args):
            return own
    return choice


def _by_remainders(condition: Any, bounds: Bounds) -> bool:
    """For conditions with `n // k` or `n % k`. Putting n = k q + r, for each r, removes both."""
    divisors = [each.args[1] for each in condition.atoms(FloorDiv, Mod, PythonMod)]
    if len(condition.free_symbols) != 1 or not divisors or not all(d.is_Integer for d in divisors):
        return False
    (symbol,), period = condition.free_symbols, math.lcm(*map(int, divisors))
    if period > LONGEST_PERIOD or bounds[symbol][1] - bounds[symbol][0] < 2**20:
        return False
    plain = condition.replace(Mod, sympy.Mod).replace(PythonMod, sympy.Mod)
    plain = plain.replace(FloorDiv, lambda a, b: (a - sympy.Mod(a, b)) / b)
    return all(
        plain.subs(symbol, period * symbol + rest).expand() is sympy.true for rest in range(period)
    )
