"""Find the inputs on which ONNX models that should agree do not."""
