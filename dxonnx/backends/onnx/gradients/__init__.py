"""Gradients through a graph's conversion to torch. Importing this imports torch."""

from dxonnx.backends.gradients.importing import without_garbage_collection

with without_garbage_collection():
    from dxonnx.backends.onnx.gradients.build import differentiate

__all__ = ["differentiate"]
