"""ONNX Runtime aborts the process if a recurrent layer gets an empty batch, as of no edges."""

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.reading import dims
from gcn_export.ir.rules import Refused, rule

_BATCHED_INPUTS = (0, 5, 6)  # The sequence and the first states have the batch on axis 1.


@rule("RNN", "GRU", "LSTM")
def fill_empty_batch(node: ir.Node, ops: Ops) -> list[ir.Value]:
    """An empty batch gets one member of zeros, whose results are cut off again."""
    sequence = node.inputs[0]
    if isinstance((*dims(sequence), None, None)[1], int):
        raise Refused("the batch has a fixed length")
    count = ops.Shape(sequence, start=1, end=2)
    pads = ops.Concat([0, 0, 0, 0], ops.Sub(ops.Max(count, [1]), count), [0], axis=0)
    inputs = [
        ops.Pad(value, pads) if value and position in _BATCHED_INPUTS else value
        for position, value in enumerate(node.inputs)
    ]
    results = ops.node(node.op_type, inputs, dict(node.attributes), len(node.outputs))
    return [ops.Slice(result, [0], count, [-2]) for result in results]
