"""Gradients through the torch view. Importing this imports torch."""

from dxonnx.gradients.importing import without_garbage_collection

with without_garbage_collection():
    from dxonnx.gradients.build import differentiate
    from dxonnx.gradients.magnify import magnified
    from dxonnx.gradients.trace import Gradient, Trace
    from dxonnx.gradients.twin import NoGradientError

__all__ = ["Gradient", "NoGradientError", "Trace", "differentiate", "magnified"]
