"""Loading, reading and rewriting ONNX graphs. Nothing here runs one."""

from dxonnx.backends.onnx.graph.load import ModelFile, open_model

__all__ = ["ModelFile", "open_model"]
