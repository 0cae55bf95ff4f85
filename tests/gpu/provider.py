"""What the CUDA provider's kernels get wrong, as arithmetic on the shapes that reach each node."""

import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

from gcn_runtime.engines.gpu.routes import routes_in
from gcn_runtime.engines.providers import CPU, onnxruntime

THREADS = 256
COUNTS_ITS_RESULT = {"Gather", "Clip", "Pad", "Trilu", "OneHot", "TopK"}
FAILS_ON_NOTHING = {"Compress", "EyeLike", "BatchNormalization"}


class Launch(NamedTuple):
    op_type: str
    inputs: list
    """The shape of each."""
    outputs: list

    @property
    def elements(self):
        return max(map(math.prod, self.inputs + self.outputs), default=0)

    @property
    def fault(self):
        if self.op_type in FAILS_ON_NOTHING and 0 in self.inputs[0]:
            return "it is empty"
        counted = {"Compress": self.inputs[:1], "ScatterND": [s[:-1] for s in self.inputs[1:2]]}
        for shape in (
            self.outputs[:1] if self.op_type in COUNTS_ITS_RESULT else counted.get(self.op_type, [])
        ):
            if math.ceil(np.float32(count := math.prod(shape)) / THREADS) * THREADS < count:
                return "its launch is too short"
        return "int32 cannot count it" if self.elements >= 2**31 else None


def parsed(model):
    return ir.from_proto(onnx.load_model_from_string(model))


def routes_of(file):
    metadata = {entry.key: entry.value for entry in onnx.load_from_string(file).metadata_props}
    return routes_in(file, metadata).models


def profiled(model, feeds, folder):
    """The outputs on the CPU, and every node that ran, those in loops too."""
    options = onnxruntime().SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    options.log_severity_level = 3
    session = onnxruntime().InferenceSession(model, options, providers=[CPU])
    outputs = session.run(None, feeds)
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if event["cat"] == "Node"]

    def shapes(typed):
        return [shape for each in typed for shape in each.values()]

    return outputs, [
        Launch(node["op_name"], shapes(node["input_type_shape"]), shapes(node["output_type_shape"]))
        for node in nodes
    ]


def faults_of(launches):
    return {f"{each.op_type}: {each.fault}" for each in launches if each.fault}


def assert_suits_a_gpu(file):
    """What can be read off a file's routes, whatever the sizes."""
    routes = list(map(parsed, routes_of(file)))
    assert {"Loop", "If", "Scan"}.isdisjoint(node.op_type for node in routes[0].graph)
    for node in (node for route in routes for node in route.graph.all_nodes()):
        assert node.op_type not in {"Clip", *FAILS_ON_NOTHING - {"Compress"}}
        if node.op_type == "Compress":
            assert [each.producer().op_type for each in node.inputs] == ["Range", "Concat"]
        if node.op_type == "ScatterElements":
            has_reduction = node.attributes.get_string("reduction", "none") != "none"
            assert has_reduction or are_distinct(node.inputs[1])


def are_distinct(ids):
    """Whether they are a range, or are picked from one at distinct places."""
    kind, inputs = (node.op_type, node.inputs) if (node := ids.producer()) else ("", ())
    if kind in ("Compress", "Reshape"):
        return are_distinct(inputs[0])
    return kind == "Range" or (kind == "GatherElements" and all(map(are_distinct, inputs)))
