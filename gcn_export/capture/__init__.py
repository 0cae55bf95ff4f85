"""Tracing the user's own code into an ONNX graph that is right, though not yet fast."""

from gcn_export.capture.capturing import capture
from gcn_export.capture.sketches import Sketch, sketch

__all__ = ["Sketch", "capture", "sketch"]
