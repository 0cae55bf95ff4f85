"""The sizes at which a trace is valid.

A trace follows one path through the model. Wherever a size decided the way, be it in the user's
`if` or inside `split`, torch notes the condition as a *guard*. Interval arithmetic then shows that
a guard holds at every size or on a range of one axis. Any other guard is refused.
"""

from collections.abc import Mapping
from typing import Any

from gcn_export import internals
from gcn_export.capture import proofs
from gcn_export.capture.diagnosis import Frozen, Untraceable, refusal
from gcn_export.signature.blame import locate_here
from gcn_runtime.contract import MAX_LENGTH, SizeRange

Box = dict[str, tuple[int, int]]


def shortest(axis: str) -> int:
    """The runtime refuses a graph without nodes, and an empty batch."""
    return int(axis in ("nodes", "batch"))


class Guards(list[Any]):
    """Stands in for torch's list of guards, to note the line of the model that makes each."""

    def __init__(self, least: int, known: Mapping[str, SizeRange]) -> None:
        """The trace assumes that no size is below `least`, and the steps that are `known`."""
        self._least = least
        self._steps = {axis: span.step for axis, span in known.items()}
        self.places: list[str] = []
        self._axes: dict[Any, str] = {}
        self._traced: dict[str, int] = {}
        self._any_size: Any = None

    def watch(self, sizes: list[tuple[str, Any]]) -> None:
        """`sizes` are the varying axes of all inputs, by name. Those of one name are equal."""
        self._axes = {internals.expression_of(size): axis for axis, size in sizes}
        self._traced = {axis: internals.example_value_of(size) for axis, size in sizes}
        first: dict[str, Any] = {}
        for axis, size in sizes:
            internals.assume(first.setdefault(axis, size) == size)
            internals.assume(size >= shortest(axis))
            if (step := self._steps.get(axis, 1)) > 1:
                internals.assume(size % step == 0)
            self._any_size = size
        if sizes:
            internals.collect_guards(self._any_size, self)
            self.places = [""] * len(self)

    def append(self, guard: Any) -> None:
        super().append(guard)
        self.places.append(locate_here())

    def axis_of(self, size: Any) -> str | None:
        return self._axes.get(internals.expression_of(size))

    def ranges(self) -> dict[str, SizeRange]:
        """For each axis that needs one, the widest range around the traced size."""
        whole = self._whole()
        box = {axis: (max(least, self._least), most) for axis, (least, most) in whole.items()}
        for condition, place in sorted(self._conditions(), key=lambda c: len(c[0].free_symbols)):
            box = self._narrowed(box, condition, place)
        return {
            axis: SizeRange(least, None if most == MAX_LENGTH else most, self._steps.get(axis, 1))
            for axis, (least, most) in box.items()
            if (least, most) != whole[axis] or self._steps.get(axis, 1) > 1
        }

    def hold_at(self, axis: str, size: int) -> bool:
        """Whether that length takes the traced path, as 0 does where only 1 is treated apart."""
        box = {**self._whole(), axis: (size, size)}
        own = {symbol for symbol, name in self._axes.items() if name == axis}
        conditions = (condition for condition, _ in self._conditions() if condition.has(*own))
        return size >= self._least and all(self._holds(each, box) for each in conditions)

    def _whole(self) -> Box:
        return {axis: (shortest(axis), MAX_LENGTH) for axis in self._traced}

    def _conditions(self) -> list[tuple[Any, str]]:
        if self._any_size is None:
            return []
        asserted = internals.deferred_assertions(self._any_size)
        located = [*zip(self, self.places, strict=True), *((a, "the model") for a in asserted)]
        # Conditions on value-dependent sizes are left out: eager PyTorch makes those checks too.
        return [
            (c.expr, at) for c, at in located if at and c.expr.free_symbols <= self._axes.keys()
        ]

    def _narrowed(self, box: Box, condition: Any, place: str) -> Box:
        axes = sorted({self._axes[symbol] for symbol in condition.free_symbols})
        if self._holds(condition, box):
            return box
        if len(axes) == 1:
            (axis,) = axes

            def is_proven(least: int, most: int) -> bool:
                return self._holds(condition, {**box, axis: (least, most)})

            least, most = (proofs.furthest(self._traced[axis], end, is_proven) for end in box[axis])
            if least < most:
                return {**box, axis: (least, most)}
        for floor in (1, 2):
            filled = {**box, **{axis: (max(box[axis][0], floor), box[axis][1]) for axis in axes}}
            if self._holds(condition, filled):
                return filled
        named = condition.subs({symbol: f"n_{axis}" for symbol, axis in self._axes.items()})
        raise refusal(
            place,
            (Frozen if len(axes) == 1 else Untraceable)(
                f"branches on the size of an input ({named}), and a file can hold only one branch",
                "Remove the branch, or export with fixed_graph=True",
            ),
        )

    def _holds(self, condition: Any, box: Mapping[str, tuple[int, int]]) -> bool:
        """An axis with a step is counted in those."""
        steps = {symbol: self._steps.get(axis, 1) for symbol, axis in self._axes.items()}
        bounds = {
            symbol: (-(-box[axis][0] // steps[symbol]), box[axis][1] // steps[symbol])
            for symbol, axis in self._axes.items()
        }
        if any(least > most for least, most in bounds.values()):
            return True
        counted = condition.xreplace({s: step * s for s, step in steps.items() if step > 1})
        return proofs.holds(counted, bounds)
