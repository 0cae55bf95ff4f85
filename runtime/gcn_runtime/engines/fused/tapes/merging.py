"""Reordering a plan's steps so that as many as possible go on one tape."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from gcn_runtime.engines.fused.grouping import Edges
from gcn_runtime.engines.fused.steps import Step, Values
from gcn_runtime.engines.fused.tapes.tape import Tape

MOST_EDGES = 2**16
"""With more, Python's share of a call is small, and a second thread may pay."""
_GIVE_TABLES = {"Carried", "LoopWeights", "AtSources", "Degrees", "Arithmetic", "Reduce", "Linear"}
_GIVE_GROUPS = {"Group", "ByPosition", "EdgeSoftmax"}


def merged(steps: list[Step], outputs: Collection[str], constants: Values) -> list[Step]:
    """Steps with the same outputs, of which some are tapes. None at all if that cannot be done."""
    edges = max((each.count for each in constants.values() if type(each) is Edges), default=0)
    if edges > MOST_EDGES or any(step.kind in ("Messages", "Formula") for step in steps):
        return []
    read, backwards = {*outputs}, []
    for turn, run in sorted(_turns(steps).items(), reverse=True):
        if turn % 2:
            tables = [step.outputs[0] for step in run if step.kind in _GIVE_TABLES]
            if not (tape := Tape(run, [name for name in tables if name in read], constants)).fits:
                return []
            run = [Step("Tape", {}, tape, tape.inputs, tape.results)]
        for step in reversed(run):
            if not read.isdisjoint(step.outputs):
                backwards.append(replace(step, in_blocks=False, frees=()))
                read.update(step.inputs)
    return backwards[::-1] if any(step.kind == "Tape" for step in backwards) else []


def _turns(steps: list[Step]) -> dict[int, list[Step]]:
    """Each step takes its earliest turn. Odd turns are tapes, and in even ones each runs alone.

    Only tables leave a tape, so each tape repeats the steps that make its lists and groups.
    """
    tables = {name for step in steps if step.kind in ("Reduce", "Linear") for name in step.inputs}
    repeated = {
        step.outputs[0]: step
        for step in steps
        if step.kind in {*_GIVE_GROUPS, "Row"} or (_counts_rows(step) and step.inputs[0] in tables)
    }

    def with_repeated(step: Step) -> Iterator[Step]:
        for name in step.inputs:
            yield from with_repeated(repeated[name]) if name in repeated else ()
        yield step

    turn_of: dict[str, int] = {}
    turns: dict[int, list[Step]] = defaultdict(list)
    for step in steps:
        turn = max((turn_of.get(name, 0) for name in step.inputs), default=0)
        turn += turn % 2 != (step.kind in _GIVE_TABLES | _GIVE_GROUPS)
        turn_of |= dict.fromkeys(step.outputs, turn)
        if step.kind in _GIVE_TABLES:
            turns[turn] = [*dict.fromkeys([*turns[turn], *with_repeated(step)])]
        elif step.kind not in _GIVE_GROUPS:
            turns[turn].append(step)
    return turns


def _counts_rows(step: Step) -> bool:
    return step.kind == "Shape" and step.options == {"start": 0, "end": 1}
