"""Run a graph in onnxruntime, as it is or rewritten."""

from dxonnx.backends.onnx.runtime.session import Session

__all__ = ["Session"]
