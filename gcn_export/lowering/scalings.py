"""The scalings of nodes on both sides of a reduction, which every lowering shares."""

from collections.abc import Callable
from dataclasses import replace

import onnx_ir as ir

from gcn_export.ir.aggregate import Aggregate
from gcn_export.ir.building import Ops
from gcn_export.ir.reading import dims
from gcn_export.lowering.rows import scaled, spread


def between_scalings(
    ops: Ops,
    whole: Aggregate,
    reduce: Callable[[Ops, Aggregate], ir.Value],
    *,
    many_rows: bool = True,
) -> ir.Value:
    def times(x: ir.Value, scale: ir.Value | None) -> ir.Value:
        if many_rows and whole.rank > 1 and scale and len(dims(scale)) == 1:
            scale = spread(ops, scale, 1, whole)
        return scaled(ops, x, scale, whole.rank)

    z = times(whole.x, whole.source_scale)
    z.shape, z.type = whole.x.shape, whole.x.type
    total = reduce(ops, replace(whole, x=z, source_scale=None, target_scale=None))
    return times(total, whole.target_scale)
