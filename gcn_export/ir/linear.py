"""A linear layer, whether it came as `Gemm` or as `MatMul`."""

from dataclasses import dataclass

import onnx_ir as ir

from gcn_export.ir.building import Ops
from gcn_export.ir.reading import dims


@dataclass(frozen=True)
class Linear:
    """`x @ weight + bias`, or `x @ weight.T + bias`, for `x` with two axes."""

    x: ir.Value
    weight: ir.Value
    bias: ir.Value | None
    transposed: bool

    @classmethod
    def of(cls, node: ir.Node | None) -> Linear | None:
        if node is None or node.op_type not in ("Gemm", "MatMul"):
            return None
        x, weight, bias = (*node.inputs, None)[:3]
        options = {name: attribute.value for name, attribute in node.attributes.items()}
        is_plain = options.get("alpha", 1) == options.get("beta", 1) == 1 and not options.get(
            "transA"
        )
        is_static = len(dims(weight)) == 2 and all(isinstance(size, int) for size in dims(weight))
        if x is None or weight is None or not (is_plain and is_static and len(dims(x)) == 2):
            return None
        return cls(x, weight, bias, bool(options.get("transB")))

    @property
    def widths(self) -> tuple[int, ...]:
        """The widths before and after."""
        return dims(self.weight)[:: -1 if self.transposed else 1]

    def emit(self, ops: Ops) -> ir.Value:
        inputs = [self.x, self.weight, *([self.bias] if self.bias else [])]
        result = ops.Gemm(*inputs, transB=int(self.transposed))
        result.shape, result.type = ir.Shape([dims(self.x)[0], self.widths[1]]), self.weight.type
        return result
