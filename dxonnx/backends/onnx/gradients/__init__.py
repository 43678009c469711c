"""Gradients through the torch view. Importing this imports torch."""

from dxonnx.backends.onnx.gradients.importing import without_garbage_collection

with without_garbage_collection():
    from dxonnx.backends.onnx.gradients.build import differentiate
    from dxonnx.backends.onnx.gradients.magnify import magnified
    from dxonnx.backends.onnx.gradients.trace import Gradient, Trace
    from dxonnx.backends.onnx.gradients.twin import NoGradientError

__all__ = ["Gradient", "NoGradientError", "Trace", "differentiate", "magnified"]
