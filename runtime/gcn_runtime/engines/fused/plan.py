"""The plan as a file holds it: an ONNX model of steps, in the metadata, under a seal.

The seal is a hash of the plan and of the file's graph. If either was changed since, the plan is
not used. The plan's inputs are those of the file, and then the weights that it reads, each
with the name that it has in the file as its `doc_string`.
"""

import base64
import hashlib
import zlib

import onnx
from google.protobuf.message import DecodeError

from gcn_runtime.contract import PLAN_KEY
from gcn_runtime.engines.fused import Unfit

VERSION = 2
"""It rises with each new kind of step, which earlier releases cannot run."""
DOMAIN = "gcn_runtime"

# Keys of the plan's own metadata. Each is a list of inputs, in JSON.
OF_THE_GRAPH = "of_the_graph"
"""Those that describe the graph. What depends on them and on shapes alone can be kept."""
CHECKED = "checked"
"""Those that the steps check themselves. If they are features, they may be sparse."""

INSTRUCTIONS = ("Gather", "MatMul", "Add", "Sub", "Mul", "Div", "Neg", "Reciprocal", "Relu", "Exp")
"""What a `Formula` step can compute. It names each by its place here."""
MOST_TABLES = 8
ARITHMETIC = ("Add", "Mul", "Div", "Pow", "Max", "Sqrt", "Reciprocal", "Equal", "Greater")
"""The kinds of an `Arithmetic` step. A comparison chooses between two further operands."""


def attach(file: onnx.ModelProto, plan: onnx.ModelProto) -> None:
    packed = base64.b64encode(zlib.compress(plan.SerializeToString())).decode()
    file.metadata_props.add(key=PLAN_KEY, value=f"{VERSION}:{_seal(file, packed)}:{packed}")


def opened(model: bytes) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """A file and its plan. Raises `Unfit`, with the reason, if the plan must not be used."""
    try:
        file = onnx.load_model_from_string(model)
    except DecodeError:  # ONNX Runtime's own format keeps the metadata.
        raise Unfit("the file was converted after its export") from None
    text = next(entry.value for entry in file.metadata_props if entry.key == PLAN_KEY)
    version, _, rest = text.partition(":")
    seal, _, packed = rest.partition(":")
    if version not in map(str, range(1, VERSION + 1)):
        raise Unfit("the file's plan is damaged, or from a later release")
    if seal != _seal(file, packed):
        raise Unfit("the file was changed after its export, so its plan may be stale")
    return file, onnx.load_model_from_string(zlib.decompress(base64.b64decode(packed)))


def _seal(file: onnx.ModelProto, packed: str) -> str:
    digest = hashlib.sha256(packed.encode())
    for part in (file.graph, *file.opset_import, *file.functions):
        digest.update(part.SerializeToString())
    return digest.hexdigest()
