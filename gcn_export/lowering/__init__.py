"""Turning `Aggregate` and `Coalesce` into standard ONNX operators, and into a plan of kernels."""

from gcn_export.lowering.fused.planning import planned, with_steps
from gcn_export.lowering.strategy import lowered

__all__ = ["lowered", "planned", "with_steps"]
