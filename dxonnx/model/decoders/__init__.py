"""From a model's raw outputs to answers, in NumPy alone."""

from dxonnx.model.decoders.base import Decoder

__all__ = ["Decoder"]
