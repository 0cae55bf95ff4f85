"""`x @ W + b` becomes one `Gemm`, into which ONNX Runtime also fuses the activation."""

from dataclasses import replace

import onnx_ir as ir

from gcn_export.ir.graph import Ops, dims, operands, used_once
from gcn_export.passes.linear import Linear


def fuse_bias(node: ir.Node, ops: Ops) -> ir.Value | None:
    if node.op_type != "Add":
        return None
    for product, bias in (operands(node), operands(node)[::-1]):
        linear = Linear.of(product.producer())
        if (
            linear
            and linear.bias is None
            and used_once(product)
            and dims(bias) == linear.widths[1:]
        ):
            return replace(linear, bias=bias).emit(ops)
    return None
