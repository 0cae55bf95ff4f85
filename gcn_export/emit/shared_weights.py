"""The further models in a file's metadata read its weights, so that none is stored twice."""

import hashlib

import onnx

LEAST_SHARED_BYTES = 64


def drop_shared(graph: onnx.GraphProto, file: onnx.GraphProto) -> dict[str, str]:
    """Remove the constants of `graph` that the file has too, and return the file's name of each."""
    names = {_fingerprint(tensor): tensor.name for tensor in file.initializer}
    own, shared = [], {}
    for tensor in graph.initializer:
        if tensor.ByteSize() >= LEAST_SHARED_BYTES and (name := names.get(_fingerprint(tensor))):
            shared[tensor.name] = name
        else:
            own.append(tensor)
    graph.ClearField("initializer")
    graph.initializer.extend(own)
    return shared


def _fingerprint(tensor: onnx.TensorProto) -> tuple[object, ...]:
    contents = onnx.numpy_helper.to_array(tensor).tobytes()
    return tensor.data_type, *tensor.dims, hashlib.sha256(contents).digest()
