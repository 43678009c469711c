"""A differentiable torch twin of an ONNX graph: onnx2torch, with our converters in its registry."""

from dxonnx.backends.onnx.gradients.torch_view.conversion import (
    ConversionError,
    TorchGraph,
    convert,
)

__all__ = ["ConversionError", "TorchGraph", "convert"]
