"""Turning `Aggregate` and `Coalesce` into standard ONNX operators, and into a plan of kernels."""

from gcn_export.lowering.fused.planning import planned, with_steps
from gcn_export.lowering.gpu.replay import can_replay
from gcn_export.lowering.gpu.routes import gpu_routes
from gcn_export.lowering.strategy import lowered, settled

__all__ = ["can_replay", "gpu_routes", "lowered", "planned", "settled", "with_steps"]
