"""Sorting sparse entries and summing the repeated ones, as a single traceable operation.

Most models only sum the entries afterwards, which needs neither. `skip_coalesce` then removes it.
"""

from typing import Any

import torch
from onnx.defs import OpSchema
from onnxscript.values import Op, Opset
from torch import Tensor

from gcn_export.internals import assume
from gcn_export.ir.building import DOMAIN


@torch.library.custom_op("gcn_export::coalesce", mutates_args=())
def coalesce(rows: Tensor, columns: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Entries [E] in row-major order, each position once."""
    merged = torch.sparse_coo_tensor(torch.stack([rows, columns]), values).coalesce()
    return merged.indices()[0].clone(), merged.indices()[1].clone(), merged.values().clone()


@coalesce.register_fake
def _(rows: Tensor, columns: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    assume(values.size(0) == rows.size(0))  # Nothing else may tie the weights to the edges.
    distinct = torch.library.get_ctx().new_dynamic_size()
    return rows.new_empty(distinct), columns.new_empty(distinct), values.new_empty(distinct)


_ENTRIES = [
    OpSchema.FormalParameter(name, f"tensor({dtype})")
    for name, dtype in (("rows", "int64"), ("columns", "int64"), ("values", "float"))
]
_COALESCE = Op(
    Opset(DOMAIN, 1), "Coalesce", OpSchema("Coalesce", DOMAIN, 1, inputs=_ENTRIES, outputs=_ENTRIES)
)


def coalesce_node(rows: Any, columns: Any, values: Any) -> Any:
    return _COALESCE(rows, columns, values)
