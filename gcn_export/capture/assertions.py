"""Telling from a function's bytecode that a test is an assertion: one way out can only raise."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType

from gcn_export.signature.blame import is_model_code

_RAISES = ("RAISE_VARARGS", "RERAISE")
_LOADS = ("LOAD_FAST", "LOAD_FAST_BORROW")
_ON_THE_WAY = ("TO_BOOL", "EXTENDED_ARG", "UNARY_NOT")


def passing_answer(frame: FrameType, *, of_equality: bool) -> bool | None:
    """The answer with which the frame's present test goes on, if the other stops the model.

    `of_equality` says that what is asked about is the result of an `==`.
    """
    code = _Code.of(frame.f_code)
    sides = code.sides_of_test(frame.f_lasti, of_equality=of_equality)
    raising = [answer for answer, start in sides.items() if code.only_raises(start)]
    if len(raising) != 1 or code.catches(sides[raising[0]]):
        return None
    is_caught = any(_Code.of(each.f_code).catches(each.f_lasti) for each in _callers(frame))
    return None if is_caught else not raising[0]


def _callers(frame: FrameType) -> Iterator[FrameType]:
    """The frames of the model that are waiting for this one."""
    caller = frame.f_back
    while (
        caller is not None and caller.f_globals.get("__name__") != "gcn_export.signature.template"
    ):
        if is_model_code(caller):
            yield caller
        caller = caller.f_back


class _Code:
    def __init__(self, code: CodeType) -> None:
        listing = dis.Bytecode(code)
        self._steps = {step.offset: step for step in listing}
        self._next = dict(zip(self._steps, list(self._steps)[1:], strict=False))
        self._handlers = listing.exception_entries  # type: ignore[attr-defined]
        self._may_suppress = "suppress" in code.co_names

    @classmethod
    @lru_cache(maxsize=256)
    def of(cls, code: CodeType) -> _Code:
        return cls(code)

    def sides_of_test(self, offset: int, *, of_equality: bool = False) -> dict[bool, int]:
        """Where each answer leads. It is empty if the answer goes to no jump."""
        step, is_negated = self._steps[max(each for each in self._steps if each <= offset)], False
        if step.opname.startswith("CALL"):  # Only `bool(...)` hands on the answer as it is.
            return self._sides_after_call(step.offset)
        if step.opname == "COMPARE_OP":
            # Whatever their operator, two tuples ask whether their members are equal.
            if not step.argrepr.startswith("bool(") or (of_equality and step.argval != "=="):
                return {}
            step = self._steps[self._next[step.offset]]
        while step.opname in _ON_THE_WAY:
            is_negated ^= step.opname == "UNARY_NOT"
            step = self._steps[self._next[step.offset]]
        step = self._past_variable(step)
        if not (step.opname.startswith("POP_JUMP") and step.opname.endswith(("TRUE", "FALSE"))):
            return {}
        jumps_on = step.opname.endswith("TRUE") != is_negated
        return {jumps_on: step.argval, not jumps_on: self._next[step.offset]}

    def _past_variable(self, step: dis.Instruction) -> dis.Instruction:
        """The answer may be stored and read back at once, as in an `assert` that pytest rewrote."""
        load = self._steps[self._next[step.offset]] if step.opname == "STORE_FAST" else step
        if step.opname == "STORE_FAST_LOAD_FAST":
            is_read_back = step.argval[0] == step.argval[1]
        else:
            is_read_back = load is not step and load.opname in _LOADS and load.argval == step.argval
        if not is_read_back:
            return step
        following = self._steps[self._next[load.offset]]
        while following.opname in ("TO_BOOL", "EXTENDED_ARG"):
            following = self._steps[self._next[following.offset]]
        return following

    def _sides_after_call(self, offset: int) -> dict[bool, int]:
        where = self._steps[offset].positions
        callees = [
            step.argval
            for step in self._steps.values()
            if step.opname == "LOAD_GLOBAL" and step.positions and where
            if (step.positions.lineno, step.positions.col_offset)
            == (where.lineno, where.col_offset)
        ]
        following = self._steps[self._next[offset]]
        is_bool = callees == ["bool"] and not following.opname.startswith("CALL")
        return self.sides_of_test(following.offset) if is_bool else {}

    def only_raises(self, start: int) -> bool:
        pending, seen = [start], set()
        while pending:
            if (offset := pending.pop()) in seen:
                continue
            seen.add(offset)
            step = self._steps[offset]
            if step.opname.startswith(("RETURN", "YIELD")):
                return False
            if step.opcode in dis.hasjrel:
                pending.append(step.argval)
            is_last = step.opname in _RAISES or step.opname.startswith(
                ("JUMP_FORWARD", "JUMP_BACK")
            )
            if not is_last:
                pending.append(self._next[offset])
        return True

    def catches(self, offset: int) -> bool:
        """Whether an exception at `offset` may be handled here, so that the function goes on."""
        seen = set()
        while handler := next((h for h in self._handlers if h.start <= offset < h.end), None):
            if (offset := handler.target) in seen:
                break
            seen.add(offset)
            following = self._steps[self._next[offset]]
            if following.opname == "WITH_EXCEPT_START":
                if self._may_suppress:
                    return True
            elif not self.only_raises(offset):
                return True
        return False
