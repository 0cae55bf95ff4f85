"""Whether a route may be captured as a CUDA graph, which replays its launches and nothing else.

An operator that reads a result back, or sends a table of pointers from the host, would replay with
stale data. So only those that are known to do neither qualify.
"""

import onnx_ir as ir

from gcn_export.ir.operators import ELEMENTWISE, REDUCTIONS
from gcn_export.ir.reading import dims, same_shape

MOST_JOINED = 32

_OTHERS = """
    ArgMax ArgMin AveragePool Cast Concat ConstantOfShape Conv Equal Expand Flatten Gather
    GatherElements Gemm Identity LayerNormalization LogSoftmax MatMul MaxPool Reshape
    ScatterElements Shape Size Slice Softmax Squeeze Transpose Unsqueeze
"""
_ONLY_LAUNCH = {*ELEMENTWISE, *REDUCTIONS, *_OTHERS.split()} - {"Mod"}  # It looks for a 0 first.


def can_replay(route: ir.Model) -> bool:
    return all(
        node.op_type in _ONLY_LAUNCH and (node.op_type != "MatMul" or _is_strided(node))
        for node in route.graph
    )


def _is_strided(product: ir.Node) -> bool:
    """Other batched products get a table of pointers."""
    left, right = map(dims, product.inputs)
    return bool(left and right) and (len(right) <= 2 or same_shape(left[:-2], right[:-2]))
