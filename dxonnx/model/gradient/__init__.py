"""Gradients through the torch view. Importing this imports torch."""

from dxonnx.model.gradient.build import differentiate
from dxonnx.model.gradient.trace import Gradient, Trace
from dxonnx.model.gradient.twin import NoGradientError

__all__ = ["Gradient", "NoGradientError", "Trace", "differentiate"]
