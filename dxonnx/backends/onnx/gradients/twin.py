"""The converted graph, run on whole batches whether or not it was made for them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import onnx_ir as ir
import torch

from dxonnx.backends.onnx.gradients.torch_view import ConversionError, TorchGraph, convert
from dxonnx.backends.onnx.runtime.network import Batching


class NoGradientError(Exception):
    """The model has no gradient that can be trusted. The message says why."""

    def __init__(self, reason: str, unsupported: tuple[str, ...] = ()) -> None:
        super().__init__(reason)
        self.unsupported = unsupported


@dataclass(frozen=True)
class Twin:
    module: TorchGraph
    batching: Batching
    names: Sequence[str]  # of the module's inputs, in its order
    has_batch_axis: bool
    inputs_per_run: int

    def __call__(self, feeds: Mapping[str, torch.Tensor]) -> Sequence[torch.Tensor]:
        """The graph's outputs. Each holds the values of one input after another."""
        inputs = [feeds[name] for name in self.names]
        if self.batching == "vmap":
            with warnings.catch_warnings():  # of operators that it runs in a loop of its own
                warnings.simplefilter("ignore")
                return torch.vmap(self._one)(*inputs)
        if self.batching == "loop":
            return [torch.stack(parts) for parts in zip(*map(self._one, *inputs), strict=True)]
        count = len(inputs[0])
        if not (missing := -count % self.inputs_per_run):
            return self.module(*inputs)
        padded = (torch.cat([x, x[-1:].expand(missing, *x.shape[1:])]) for x in inputs)
        return [output.reshape(count + missing, -1)[:count] for output in self.module(*padded)]

    def _one(self, *single: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if self.has_batch_axis:
            single = tuple(x.expand(self.inputs_per_run, *x.shape) for x in single)
        return self.module(*single)


def converted(model: ir.Model, device: str) -> TorchGraph:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return convert(model, device)
    except ConversionError as error:
        raise NoGradientError(str(error), error.unsupported) from error
    except Exception as error:  # whatever goes wrong, onnxruntime can still run the model
        raise NoGradientError(f"the conversion to torch failed: {summary(error)}") from error


def summary(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0][:200].rstrip(".")
    return first_line or type(error).__name__
