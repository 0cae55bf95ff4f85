"""Turning `Aggregate` and `Coalesce` into standard ONNX operators."""

from gcn_export.lowering.strategy import lowered

__all__ = ["lowered"]
