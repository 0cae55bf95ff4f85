"""The one operation that every message-passing layer comes down to."""

from dataclasses import dataclass, fields
from typing import Any

import onnx_ir as ir

from gcn_export.ir.building import DOMAIN, Ops
from gcn_export.ir.reading import dims, made_by
from gcn_export.ir.rules import Refused


@dataclass(frozen=True)
class Aggregate:
    """With `z = source_scale * x`, row i of the result is

        target_scale[i] * (reduce(weight[e] * z[source[e]] for e if target[e] == i)
                           + self_weight[i] * z[i])

    A missing `source` means that `x` has one row an edge. A row without edges reduces to 0, or to
    an infinity for "max" and "min". Scales and self weights go with "add" only, and are vectors or
    scalars. `weight` is a vector, or has the rank of `x`, as attention with several heads does.
    """

    x: ir.Value
    target: ir.Value
    count: ir.Value
    """The number of rows of the result, as a tensor [1]."""
    source: ir.Value | None = None
    weight: ir.Value | None = None
    source_scale: ir.Value | None = None
    target_scale: ir.Value | None = None
    self_weight: ir.Value | None = None
    reduce: str = "add"
    rows: Any = None
    """`count` as a static or symbolic size."""

    @classmethod
    def behind(cls, value: ir.Value) -> Aggregate | None:
        """The aggregation whose result `value` is, if it is one."""
        node = made_by(value, "Aggregate")
        return None if node is None else cls.of(node)

    @classmethod
    def all_in(cls, graph: ir.Graph) -> list[Aggregate]:
        return [cls.of(node) for node in graph if node.op_type == "Aggregate"]

    @classmethod
    def of(cls, node: ir.Node) -> Aggregate:
        inputs: dict[str, Any] = dict(zip(_INPUTS, node.inputs, strict=False))
        reduce = node.attributes["reduce"].as_string()
        return cls(**inputs, reduce=reduce, rows=dims(node.outputs[0])[0])

    def emit(self, ops: Ops) -> ir.Value:
        inputs = [getattr(self, name) for name in _INPUTS]
        (result,) = ops.node("Aggregate", inputs, {"reduce": self.reduce}, domain=DOMAIN)
        result.shape, result.dtype = ir.Shape([self.rows, *dims(self.x)[1:]]), ir.DataType.FLOAT
        return result

    @property
    def rank(self) -> int:
        return len(dims(self.x))

    @property
    def width(self) -> int:
        """The elements in a row of `x`. An axis of unknown length counts as a short one."""
        width = 1
        for size in dims(self.x)[1:]:
            width *= size if isinstance(size, int) else 4
        return width

    @property
    def is_linear(self) -> bool:
        """Whether it is a matrix product `A @ x`, and so commutes with `x @ W`."""
        return self.reduce == "add" and len(dims(self.weight)) <= 1

    def require_linear(self) -> None:
        """The guard of every rule that moves a factor or a term across the aggregation."""
        if not self.is_linear:
            raise Refused("the aggregation is not a product with a matrix")


_INPUTS = [field.name for field in fields(Aggregate) if field.name not in ("reduce", "rows")]
