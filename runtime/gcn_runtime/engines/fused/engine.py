"""Running a plan. Each step runs as seldom as it can: once, once for a graph, or on each call."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import onnx
from onnx import helper, numpy_helper

from gcn_runtime.contract import Array
from gcn_runtime.engines.fused import stages
from gcn_runtime.engines.fused.blocks import SHARED_WORK
from gcn_runtime.engines.fused.linear import Weight
from gcn_runtime.engines.fused.plan import CHECKED, OF_THE_GRAPH, opened
from gcn_runtime.engines.fused.steps import OPERATIONS, Step, Values, freeing, run_steps
from gcn_runtime.engines.fused.tapes.merging import MOST_EDGES, merged

_MAY_SHARE = ("Row", "View", "Compress", "Coalesce")  # Their results can be views of inputs.


class FusedEngine:
    """Runs the plan of a file. `of_the_graph` and `checked` name inputs, as `plan.py` says.

    Attributes:
        most_taped_rows: The nodes up to which `run_small` would have no use for a second thread.
            It is 0 if the plan has no tapes.
        most_taped_edges: The same for edges. It is 0 if there are stages, whose work is unknown.
        has_few_tapes: Whether `run_small` takes so few steps that it pays on any input.
    """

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
                run_steps([step], constants, threads)
            elif varying <= (inputs if node.op_type == "Shape" else set()) | settled:
                for_graph.append(step)
                settled.update(node.output)
            else:
                for_call.append(step)
        self._for_call, read_on_call = freeing(for_call, {*self._outputs})
        self._for_graph, read = freeing(for_graph, read_on_call | inputs)
        self._constants = {name: value for name, value in constants.items() if name in read}
        self._fresh = {n for step in for_call if step.kind not in _MAY_SHARE for n in step.outputs}
        self._kept = read_on_call & settled - inputs
        self._with_tapes = merged(for_graph + for_call, self._outputs, self._constants)
        weights = sum(each.panels.size for each in constants.values() if type(each) is Weight)
        self.most_taped_rows = 4 * SHARED_WORK // (weights + 1) + 1 if self._with_tapes else 0
        self.most_taped_edges = MOST_EDGES * all(step.kind != "Stage" for step in self._with_tapes)
        self.has_few_tapes = 0 < 3 * len(self._with_tapes) <= len(for_graph + for_call)

    def prepare(self, feeds: Mapping[str, Any]) -> Values:
        """What `run` needs that depends only on the graph and the other inputs' shapes."""
        values = run_steps(self._for_graph, {**self._constants, **feeds}, self._threads)
        return {name: values[name] for name in self._kept}

    def tapes_for(self, prepared: Values) -> list[Step]:
        """Quicker steps for `run`, which hold that graph as a constant."""
        return merged(self._for_call, self._outputs, self._constants | prepared)

    def run(
        self, feeds: Mapping[str, Any], prepared: Values, tapes: list[Step] | None = None
    ) -> list[Array]:
        return self._results(tapes or self._for_call, {**self._constants, **feeds, **prepared})

    def run_small(self, feeds: Mapping[str, Any]) -> list[Array]:
        """The same with little work in Python, but on one thread, and holding every value whole."""
        return self._results(self._with_tapes, {**self._constants, **feeds})

    def _results(self, steps: list[Step], values: Values) -> list[Array]:
        run_steps(steps, values, self._threads)
        return [values[n] if n in self._fresh else values[n].copy() for n in self._outputs]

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
        return Step(node.op_type, options, run, list(node.input), list(node.output), in_blocks)


def _constants(file: onnx.ModelProto, plan: onnx.ModelProto) -> Values:
    in_file = {tensor.name: tensor for tensor in file.graph.initializer}
    tensors = {each.name: in_file[each.doc_string] for each in plan.graph.input if each.doc_string}
    tensors |= {tensor.name: tensor for tensor in plan.graph.initializer}
    arrays = {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}
    return {**arrays, "": None}  # An optional input that is left out has no name.
