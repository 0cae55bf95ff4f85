"""Storing weights in the smaller precision to which they have been rounded."""

import numpy as np
import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.signature.rounding import compact, is_worth_rounding


def store_compactly(graph: ir.Graph, precision: str) -> None:
    """Store in `precision` each constant that loses nothing by it."""
    for value in list(graph.initializers.values()) if precision != "fp32" else ():
        assert value.const_value is not None
        weights = value.const_value.numpy()
        for axis in range(weights.ndim) if is_worth_rounding(weights) else ():
            stored, scale = compact(weights, precision, axis)
            if scale.size * 4 <= stored.size and np.array_equal(stored * scale, weights):
                # ONNX Runtime folds these at load. It would run a `DequantizeLinear` on each call.
                ops = Ops(graph, graph[0])
                widened = ops.Cast(stored, to=ir.DataType.FLOAT)
                value.replace_all_uses_with(ops.Mul(widened, scale) if scale.ndim else widened)
                break
