"""The graph as a torch module, or the reason why it cannot be one."""

import warnings

import onnx_ir as ir

from dxonnx.backends.base import NoGradientError
from dxonnx.backends.gradients.twin import summary
from dxonnx.backends.onnx.gradients.torch_view import ConversionError, TorchGraph, convert


def converted(model: ir.Model, device: str) -> TorchGraph:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return convert(model, device)
    except ConversionError as error:
        raise NoGradientError(str(error), error.unsupported) from error
    except Exception as error:  # whatever goes wrong, onnxruntime can still run the model
        raise NoGradientError(f"the conversion to torch failed: {summary(error)}") from error
