"""What runs a file: ONNX Runtime, on one of its providers."""
