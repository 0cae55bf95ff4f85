"""Putting the fused engine's plan into a finished file."""

import onnx

from gcn_export.emit.shared_weights import drop_shared
from gcn_runtime.engines.fused.plan import attach


def with_plan(file: bytes, plan: onnx.ModelProto) -> bytes:
    """Each constant of the plan that the file has too becomes an input, under the file's name."""
    model = onnx.load_model_from_string(file)
    for name, in_file in drop_shared(plan.graph, model.graph).items():
        plan.graph.input.add(name=name, doc_string=in_file)
    plan.ir_version = model.ir_version
    attach(model, plan)
    return bytes(model.SerializeToString())
