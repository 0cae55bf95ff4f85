"""Running a plan. Each step runs as seldom as it can: once, once for a graph, or on each call."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import onnx
from onnx import helper, numpy_helper

from gcn_runtime.contract import Array
from gcn_runtime.engines.failures import run_failure
from gcn_runtime.engines.fused import (
    attention,
    features,
    formulas,
    grouping,
    linear,
    lists,
    reducing,
    stages,
)
from gcn_runtime.engines.fused.blocks import Rows
from gcn_runtime.engines.fused.plan import CHECKED, OF_THE_GRAPH, opened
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
    "AtSources": grouping.at_sources,
    "Degrees": grouping.degrees,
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
_MAY_SHARE = ("Row", "View", "Compress", "Coalesce")  # Their results can be views of inputs.

Values = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Step:
    run: Callable[..., Any]
    inputs: list[str]
    outputs: list[str]
    in_blocks: bool
    """Whether its one reader takes the rows block by block, so that they never all exist."""
    frees: Collection[str] = ()


class FusedEngine:
    """Runs the plan of a file. `of_the_graph` and `checked` name inputs, as `plan.py` says."""

    def __init__(self, model: bytes, threads: int) -> None:
        (file, plan), self._threads = opened(model), threads
        notes = {entry.key: set(json.loads(entry.value)) for entry in plan.metadata_props}
        self.of_the_graph, self.checked = notes[OF_THE_GRAPH], notes[CHECKED]
        self._outputs = [output.name for output in plan.graph.output]
        constants = _constants(file, plan)
        settled = set(self.of_the_graph)
        inputs, for_graph, for_call = {each.name for each in file.graph.input}, [], []
        for node in plan.graph.node:
            step = self._step(node, plan, constants)
            if not (varying := {*node.input} - constants.keys()):
                self._run([step], constants)
            elif varying <= (inputs if node.op_type == "Shape" else set()) | settled:
                for_graph.append(step)
                settled.update(node.output)
            else:
                for_call.append(step)
        self._for_call, read_on_call = _freeing(for_call, {*self._outputs})
        self._for_graph, read = _freeing(for_graph, read_on_call | inputs)
        self._constants = {name: value for name, value in constants.items() if name in read}
        shared = {
            name for node in plan.graph.node if node.op_type in _MAY_SHARE for name in node.output
        }
        self._fresh = {name for step in for_call for name in step.outputs} - shared
        self._kept = read_on_call & settled - inputs

    def prepare(self, feeds: Mapping[str, Any]) -> Values:
        """What `run` needs that depends only on the graph and the other inputs' shapes."""
        values = self._run(self._for_graph, {**self._constants, **feeds})
        return {name: values[name] for name in self._kept}

    def run(self, feeds: Mapping[str, Any], prepared: Values) -> list[Array]:
        values = self._run(self._for_call, {**self._constants, **feeds, **prepared})
        return [values[n] if n in self._fresh else values[n].copy() for n in self._outputs]

    def _run(self, steps: list[Step], values: Values) -> Values:
        for step in steps:
            try:
                result = step.run(*[values[name] for name in step.inputs])
                if isinstance(result, Rows) and not step.in_blocks:
                    result = result.whole(self._threads)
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

    def _step(self, node: onnx.NodeProto, plan: onnx.ModelProto, constants: Values) -> Step:
        options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        options = {k: v.decode() if isinstance(v, bytes) else v for k, v in options.items()}
        in_blocks = options.pop("in_blocks", False)
        if "body" in options:
            sizes = {name: options.pop(name, 0) for name in ("by_rows", "widest", "work")}
            names = node.input[node.op_type == "Messages" :]
            body = options.pop("body")
            options["stage"] = stages.Stage(body, names, constants, plan, self._threads, **sizes)
        run = partial(OPERATIONS[node.op_type], **options)
        return Step(run, list(node.input), list(node.output), in_blocks)


def _constants(file: onnx.ModelProto, plan: onnx.ModelProto) -> Values:
    in_file = {tensor.name: tensor for tensor in file.graph.initializer}
    tensors = {each.name: in_file[each.doc_string] for each in plan.graph.input if each.doc_string}
    tensors |= {tensor.name: tensor for tensor in plan.graph.initializer}
    arrays = {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}
    return {**arrays, "": None}  # An optional input that is left out has no name.


def _freeing(steps: list[Step], wanted: set[str]) -> tuple[list[Step], set[str]]:
    """The steps, each letting go of what it is the last to read, and all that is read."""
    freeing, read = [], set(wanted)
    for step in reversed(steps):
        freeing.append(replace(step, frees={*step.inputs} - read))
        read.update(step.inputs)
    return freeing[::-1], read
