"""Answering the questions that the model's Python asks about values, which a trace does not have.

An assertion gets the answer that lets the model go on. "Is this selection empty?" gets no, which
`shortcuts.py` checks afterwards. Any other question about a count is a `Fork`, of which both sides
are traced. The rest are branches on values, and are refused.
"""

from collections.abc import Container, Sequence
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols, statically_known_true

from gcn_export import internals
from gcn_export.capture.assertions import passing_answer
from gcn_export.capture.diagnosis import branch_on_values
from gcn_export.internals import pytree
from gcn_export.signature.blame import locate_here, package_of
from gcn_runtime.contract import MAX_LENGTH

MOST_FORKS = 2  # Each doubles the traces.


class Fork(BaseException):
    """Ends a trace at a question to which it has no answer. It holds the condition."""


class Questions:
    """The selections numbered `emptied` count as empty, and the first forks take these `sides`."""

    def __init__(self, emptied: Container[int] = (), sides: Sequence[bool] = ()) -> None:
        self.sides, self._unused_sides = sides, iter(sides)
        self.fork: str | None = None
        """The line at which the trace ended, if it did not reach the model's result."""
        self.selections: dict[Any, str] = {}
        """The symbolic length of each selection that the user's code asked about, and the line."""
        self.checks: dict[str, Tensor] = {}
        """Whether each assertion on ids holds, by its line."""
        self.dropped: dict[str, None] = {}
        """The lines of the other assertions."""
        self.puts_off_merging = False
        """Whether a sparse matrix was used with its repeated entries still apart."""
        self._emptied = emptied

    def about_sizes(self, condition: Any, caller: FrameType) -> bool | None:
        """None leaves the answer to torch, which notes it as a guard."""
        is_known = statically_known_true(condition) or statically_known_true(
            torch.sym_not(condition)
        )
        if is_known or not has_free_unbacked_symbols(condition):
            return None
        is_pyg = package_of(caller) == "torch_geometric"
        is_equality = internals.expression_of(condition).is_Equality
        if (passing := passing_answer(caller, of_equality=is_equality)) is not None:
            if not (is_pyg and internals.is_about_lengths(condition)):
                self.dropped[locate_here()] = None
            internals.assume(condition if passing else torch.sym_not(condition))
            return passing
        if (answer := _for_any_filled_size(condition)) is None:
            return self._side_of(condition)
        if is_pyg:  # It asks only to take shortcuts.
            return answer
        expression = internals.expression_of(condition)
        (length,) = expression.free_symbols
        self.selections.setdefault(length, locate_here())
        is_empty = list(self.selections).index(length) in self._emptied
        return bool(expression.subs(length, 0)) if is_empty else answer

    def _side_of(self, condition: Any) -> bool:
        side = next(self._unused_sides, None)
        is_whole = all(each.is_integer for each in internals.expression_of(condition).free_symbols)
        if not is_whole or (side is None and len(self.sides) == MOST_FORKS):
            raise branch_on_values()
        if side is None:
            self.fork = locate_here()
            raise Fork(condition)
        internals.assume(condition if side else torch.sym_not(condition))
        return side

    def about_tensor(self, truth: Tensor, caller: FrameType) -> bool:
        if (passing := passing_answer(caller, of_equality=hasattr(truth, "is_eq"))) is not None:
            self.assert_that(truth.bool() if passing else ~truth.bool(), like=truth)
            return passing
        if (marked := getattr(truth, "is_any_of", None)) is not None:
            mask, is_negated = marked
            mask = ~mask.bool() if is_negated else mask.bool()
            found: Any = mask.nonzero().size(0) > 0
            is_filled = self.about_sizes(found, caller)
            return bool(found if is_filled is None else is_filled) is not is_negated
        known = truth.bool().item()
        if isinstance(known, torch.SymBool):
            raise branch_on_values()
        return bool(known)

    def assert_that(self, holds: Tensor, like: Tensor) -> None:
        """Rounding could tip an assertion on floats, so a file keeps only the others."""
        place = locate_here()
        if _is_from_floats(like):
            self.dropped[place] = None
        else:
            self.checks[place] = self.checks.get(place, True) & holds.reshape(1)


def remember_origin(name: str, args: Any, kwargs: dict[str, Any], result: Any) -> None:
    """Mark what comes from floats or from `==`, and the mask behind an `any()` or `all()`."""
    made = [each for each in pytree.tree_leaves(result) if isinstance(each, Tensor)]
    made = args[:1] if name == "__setitem__" else made
    exact = [each for each in made if not each.is_floating_point()]
    takes_shape_only = name.startswith("new_") or name.endswith("_like")
    operands = () if takes_shape_only or not exact else pytree.tree_leaves((args, kwargs))
    for each in exact if any(map(_is_from_floats, operands)) else ():
        vars(each)["is_from_floats"] = True
    for each in exact if name in ("eq", "__eq__") else ():
        vars(each)["is_eq"] = True
    if name in ("any", "all") and len(args) == 1 and not kwargs:
        result.is_any_of = args[0], name == "all"


def _is_from_floats(value: Any) -> bool:
    return isinstance(value, Tensor) and (
        value.is_floating_point() or hasattr(value, "is_from_floats")
    )


def _for_any_filled_size(condition: Any) -> bool | None:
    """The answer to a question about one selection's length, if it is the same from 1 upwards."""
    expression = internals.expression_of(condition)
    depends_on_values = internals.example_value_of(condition) is None
    if not (
        len(expression.free_symbols) == 1
        and depends_on_values
        and internals.is_about_lengths(condition)
    ):
        return None
    filled = dict.fromkeys(expression.free_symbols, (1, MAX_LENGTH))
    least, most = internals.bounds_of(expression, filled)
    return bool(least) if least == most else None
