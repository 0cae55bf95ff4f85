"""`x @ W + b` becomes one `Gemm`, into which ONNX Runtime also fuses the activation."""

from dataclasses import replace

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.linear import Linear
from gcn_export.ir.reading import dims, operands, used_once
from gcn_export.ir.rules import Refused, rule


@rule("Add")
def fuse_bias(node: ir.Node, ops: Ops) -> ir.Value | None:
    for product, bias in (operands(node), operands(node)[::-1]):
        linear = Linear.of(product.producer())
        if linear is None or dims(bias) != linear.widths[1:]:
            continue
        if linear.bias is not None:
            raise Refused("the product has a bias already")
        if not used_once(product):
            raise Refused("the product is also used without the bias")
        return replace(linear, bias=bias).emit(ops)
    return None
