"""Putting the fused engine's plan into a finished file, without a second copy of any weight."""

import hashlib

import onnx

from gcn_runtime.engines.fused.plan import attach

LEAST_SHARED_BYTES = 64


def with_plan(file: bytes, plan: onnx.ModelProto) -> bytes:
    """Each constant of the plan that the file has too becomes an input, under the file's name."""
    model = onnx.load_model_from_string(file)
    names = {_fingerprint(tensor): tensor.name for tensor in model.graph.initializer}
    own, shared = [], {}
    for tensor in plan.graph.initializer:
        if tensor.ByteSize() >= LEAST_SHARED_BYTES and (name := names.get(_fingerprint(tensor))):
            shared[tensor.name] = name
        else:
            own.append(tensor)
    plan.graph.ClearField("initializer")
    plan.graph.initializer.extend(own)
    for name, in_file in shared.items():
        plan.graph.input.add(name=name, doc_string=in_file)
    plan.ir_version = model.ir_version
    attach(model, plan)
    return bytes(model.SerializeToString())


def _fingerprint(tensor: onnx.TensorProto) -> tuple[object, ...]:
    contents = onnx.numpy_helper.to_array(tensor).tobytes()
    return tensor.data_type, *tensor.dims, hashlib.sha256(contents).digest()
