"""The vocabulary of ONNX graphs that the compiler's stages share."""
