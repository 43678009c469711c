"""ONNX files in onnxruntime."""
