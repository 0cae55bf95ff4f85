"""What each kind of step in a plan does, and running a list of steps."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gcn_runtime.engines.failures import run_failure
from gcn_runtime.engines.fused import (
    attention,
    factors,
    features,
    formulas,
    grouping,
    linear,
    lists,
    reducing,
    stages,
)
from gcn_runtime.engines.fused.blocks import Rows
from gcn_runtime.errors import OutOfMemoryError

OPERATIONS: dict[str, Callable[..., Any]] = {
    "Stage": lambda *values, stage: stage(*values),
    "Shape": lists.shape,
    "Row": lists.row,
    "Compress": lists.compress,
    "Coalesce": lists.coalesce,
    "TopK": lists.top_k,
    "Group": grouping.group,
    "ByPosition": grouping.by_position,
    "Carried": grouping.carried,
    "LoopWeights": grouping.loop_weights,
    "AtSources": grouping.at_sources,
    "Degrees": grouping.degrees,
    "Arithmetic": factors.arithmetic,
    "Messages": stages.Messages,
    "Formula": formulas.Formula,
    "EdgeSoftmax": attention.Softmax,
    "Dots": attention.Dots,
    "Reduce": reducing.Reduction,
    "Entries": features.entries,
    "RowSums": features.row_sums,
    "ScaleRows": features.scale_rows,
    "Product": features.Product,
    "Weight": linear.Weight,
    "Linear": linear.Linear,
    "View": lists.view,
}

Values = dict[str, Any]


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    kind: str
    options: Mapping[str, Any]
    run: Callable[..., Any]
    inputs: list[str]
    outputs: list[str]
    in_blocks: bool = False
    """Whether its one reader takes the rows block by block, so that they never all exist."""
    frees: Collection[str] = ()


def run_steps(steps: list[Step], values: Values, threads: int) -> Values:
    for step in steps:
        try:
            result = step.run(*[values[name] for name in step.inputs])
            if isinstance(result, Rows) and not step.in_blocks:
                result = result.whole(threads)
        except OutOfMemoryError:
            raise
        except MemoryError as error:
            raise run_failure(error, "cpu") from None
        if type(result) is list:
            values.update(zip(step.outputs, result, strict=True))
        else:
            values[step.outputs[0]] = result
        del result
        for name in step.frees:
            del values[name]
    return values


def freeing(steps: list[Step], wanted: set[str]) -> tuple[list[Step], set[str]]:
    """The steps, each letting go of what it is the last to read, and all that is read."""
    backwards, read = [], set(wanted)
    for step in reversed(steps):
        backwards.append(replace(step, frees={*step.inputs} - read))
        read.update(step.inputs)
    return backwards[::-1], read
