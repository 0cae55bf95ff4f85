"""ONNX Runtime aborts the process if a recurrent layer gets an empty batch, as of no edges."""

import numpy as np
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
    missing = ops.Sub(ops.Max(count, [1]), count)

    def filled(value: ir.Value) -> ir.Value:  # `Pad` is one of the CUDA provider's traps.
        shape = ops.Concat(ops.Shape(value, end=1), missing, ops.Shape(value, start=2), axis=0)
        return ops.Concat(value, ops.full(shape, np.float32(0)), axis=1)

    inputs = [
        filled(value) if value and position in _BATCHED_INPUTS else value
        for position, value in enumerate(node.inputs)
    ]
    results = ops.node(node.op_type, inputs, dict(node.attributes), len(node.outputs))
    return [ops.Slice(result, [0], count, [-2]) for result in results]
