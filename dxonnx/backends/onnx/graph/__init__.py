"""Loading, reading and rewriting ONNX graphs. Nothing here runs one."""

from dxonnx.backends.onnx.graph.load import ModelFile, read_model

__all__ = ["ModelFile", "read_model"]
