"""Reordering a plan's steps so that as many as possible go on one tape."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from gcn_runtime.engines.fused.grouping import Edges
from gcn_runtime.engines.fused.steps import Step, Values
from gcn_runtime.engines.fused.tapes.tape import Tape
from gcn_runtime.engines.fused.tapes.writing import KINDS

MOST_FIXED_EDGES = 2**15
"""The size of the input does not show a fixed graph's edges. Beyond this, tapes save too little."""
_REPEATED = ("Group", "ByPosition", "EdgeSoftmax")
"""Each tape that reads one of these computes it again, so that only tensors pass between them."""


def merged(steps: list[Step], outputs: Collection[str], constants: Values) -> list[Step]:
    """Steps with the same outputs, of which some are tapes. None at all if that cannot be done."""
    if any(step.kind in ("Messages", "Formula") for step in steps):
        return []
    if any(type(each) is Edges and each.count > MOST_FIXED_EDGES for each in constants.values()):
        return []
    read, backwards = {*outputs}, []
    for run in reversed([*_runs(steps)]):
        if run[0].kind not in KINDS:
            step = replace(run[0], in_blocks=False)
        else:
            results = [name for each in run for name in each.outputs if name in read]
            if not (tape := Tape(run, results, constants)).fits:
                return []
            step = Step("Tape", {}, tape, tape.inputs, results)
        backwards.append(step)
        read.update(step.inputs)
    return backwards[::-1]


def _runs(steps: list[Step]) -> Iterator[list[Step]]:
    """Each step takes its earliest turn. Odd turns are tapes, and in even ones each runs alone."""
    repeated = {step.outputs[0]: step for step in steps if step.kind in _REPEATED}

    def with_repeated(step: Step) -> list[Step]:
        earlier = (with_repeated(repeated[name]) for name in step.inputs if name in repeated)
        return [*(each for run in earlier for each in run), step]

    turn_of: dict[str, int] = {}
    turns: dict[int, list[Step]] = defaultdict(list)
    for step in steps:
        turn = max((turn_of.get(name, 0) for name in step.inputs), default=0)
        turn += turn % 2 != (step.kind in KINDS)
        turn_of |= dict.fromkeys(step.outputs, turn)
        if step.kind not in _REPEATED:
            turns[turn] += with_repeated(step)
    for turn, taken in sorted(turns.items()):
        yield from [[*dict.fromkeys(taken)]] if turn % 2 else ([step] for step in taken)
