"""Turning `Aggregate` and `Coalesce` into standard ONNX operators."""

from gcn_export.lowering.strategy import lower

__all__ = ["lower"]
