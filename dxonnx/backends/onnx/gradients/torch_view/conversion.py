"""From an ONNX graph to a frozen torch module."""

from collections.abc import Iterable

import onnx_ir as ir
import torch
from torch import Tensor

from dxonnx.backends.onnx.gradients.torch_view.dtypes import to_tensor, torch_dtype
from dxonnx.backends.onnx.gradients.torch_view.lowering import Lowering
from dxonnx.backends.onnx.gradients.torch_view.registry import Refusal, is_native
from dxonnx.backends.onnx.gradients.torch_view.upstream import build_module
from dxonnx.backends.onnx.graph.normalise import normalise
from dxonnx.backends.onnx.graph.passes.weights import is_weight


class ConversionError(Exception):
    """The graph has no torch view. The message says why."""

    def __init__(self, reason: str, unsupported: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.unsupported = tuple(unsupported)


class TorchGraph(torch.nn.Module):
    """An ONNX graph as a torch module, on the device that it was converted for.

    Half-precision, 8-bit and 16-bit values go in and come out as float32.
    """

    def __init__(
        self,
        body: torch.nn.Module,
        input_types: list[torch.dtype],
        constants: list[Tensor],
        weights: dict[str, Tensor],
    ) -> None:
        super().__init__()
        self.body = body
        self._input_types = input_types
        self._constants = constants
        self._weights = weights
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The graph's outputs, in its order."""
        cast = (x.to(dtype) for x, dtype in zip(inputs, self._input_types, strict=True))
        # Not self.body(...): fx prints a traceback to the terminal before it re-raises an error.
        return tuple(self.body.forward(*cast, *self._constants))

    def in_bfloat16(self) -> "TorchGraph":
        """A view for use under autocast, with copies of the weights as they are now."""
        heavy = {id(tensor) for tensor in self._weights.values() if tensor.ndim > 1}
        constants = [
            tensor.bfloat16() if id(tensor) in heavy and tensor.dtype == torch.float32 else tensor
            for tensor in self._constants
        ]
        return TorchGraph(self.body, self._input_types, constants, {})

    def with_weights(self, replacements: dict[str, Tensor]) -> "TorchGraph":
        """A view in which these take the place of the `weights()` of the same names."""
        new = {id(self._weights[name]): tensor for name, tensor in replacements.items()}
        constants = [new.get(id(tensor), tensor) for tensor in self._constants]
        return TorchGraph(self.body, self._input_types, constants, self._weights | replacements)

    def weights(self) -> dict[str, Tensor]:
        """The live trainable tensors, by initializer name and in ONNX's order of axes.

        Running statistics and quantisation scales are not among them.
        """
        return dict(self._weights)


def convert(model: ir.Model, device: str = "cpu") -> TorchGraph:
    """The torch view of `model`, which is left as it was."""
    try:
        return _convert(normalise(model.clone(), is_native), device)
    except (ConversionError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # a vendor's graph can trip onnx, onnx-ir or onnx2torch anywhere
        detail = str(error.__cause__ or error).partition("\n")[0][:200]
        raise ConversionError(f"conversion failed: {type(error).__name__}: {detail}") from error


def _convert(model: ir.Model, device: str) -> TorchGraph:
    lowering = Lowering(model, device)
    body = build_module(lowering.proto)
    refused = [module.reason for module in body.children() if isinstance(module, Refusal)]
    if unsupported := sorted({*lowering.unsupported, *refused}):
        plural = "s" if len(unsupported) > 1 else ""
        reason = f"unsupported operator{plural}: {', '.join(unsupported)}"
        raise ConversionError(reason, unsupported)
    constants = {value: _load(value, torch.device(device)) for value in lowering.constants}
    return TorchGraph(
        body,
        [torch_dtype(value.dtype or ir.DataType.FLOAT) for value in model.graph.inputs],
        list(constants.values()),
        {value.name or "": tensor for value, tensor in constants.items() if is_weight(value)},
    )


def _load(value: ir.Value, device: torch.device) -> Tensor:
    assert value.const_value is not None
    tensor = to_tensor(value.const_value.numpy(), device)
    if tensor.ndim == 4:
        return tensor.contiguous(memory_format=torch.channels_last)  # as Conv lays out its input
    return tensor
