"""Answering the tests of sizes inside torch's own operators, such as `input.numel() == 0`.

They choose among kernels that give the same result, so the general one is right for all sizes.
"""

from typing import Any

import sympy

_LARGE = 10_007


def general_answer(condition: Any, is_flag: bool) -> bool | None:
    """The answer if each value-dependent length is large, and no two are equal.

    None if the condition is about a float or a truth value (`is_flag`), and so not about sizes.
    """
    symbols = sorted(condition.free_symbols, key=str)
    if is_flag or not all(symbol.is_integer for symbol in symbols):
        return None
    lengths = {
        symbol: sympy.Integer(sympy.nextprime(_LARGE, n)) for n, symbol in enumerate(symbols, 1)
    }
    return bool(condition.xreplace(lengths))
