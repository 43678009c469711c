"""The converted graph, run on whole batches whether or not it was made for them."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir
import torch

from dxonnx.config import Device
from dxonnx.errors import DeviceError
from dxonnx.gradients.torch_view import ConversionError, TorchGraph, convert
from dxonnx.runtime import DeviceChoice, gpu, resolve_device
from dxonnx.runtime.network import Batching
from dxonnx.runtime.session import is_out_of_memory

_Flag = tuple[object, str, object]  # its owner, its name and the value wanted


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


def torch_device(device: Device) -> DeviceChoice:
    """Where gradients are computed. Under "auto", that does not depend on onnxruntime."""
    if device == "cpu":
        return DeviceChoice("cpu")
    if device == "cuda":
        resolve_device(device)  # it must work there too
    if (problem := gpu.driver_problem() or _cuda_problem()) is None:
        return DeviceChoice("cuda")
    if device == "cuda":
        raise DeviceError(f"CUDA was asked for and works in onnxruntime, but {problem}.")
    return DeviceChoice("cpu", problem)


def _cuda_problem() -> str | None:
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.ones(1, device="cuda").sum().item()  # is_available() passes on too old a GPU
    except Exception as error:  # starting CUDA also raises errors that are no RuntimeError
        return f"torch cannot use the GPU: {summary(error)}"
    return None


def exact_arithmetic(device: str) -> contextlib.AbstractContextManager[None]:
    """Repeatable float32 on a GPU, for whatever must agree with onnxruntime."""
    return _flags_set(_cuda_flags(tf32=False) if device == "cuda" else [])


def tf32_arithmetic(device: str) -> contextlib.AbstractContextManager[None]:
    """TF32 keeps three digits: enough for a direction, too few for a gap between two models."""
    return _flags_set(_cuda_flags(tf32=True) if device == "cuda" else [])


@contextlib.contextmanager
def _flags_set(flags: Sequence[_Flag]) -> Iterator[None]:
    """The flags are the whole process's, so they are put back."""
    with contextlib.ExitStack() as stack:
        for owner, flag, wanted in flags:
            stack.callback(setattr, owner, flag, getattr(owner, flag))
            setattr(owner, flag, wanted)
        yield


def _cuda_flags(tf32: bool) -> list[_Flag]:
    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    flags: list[_Flag]
    if hasattr(cudnn, "conv"):  # from torch 2.9, where reading the older flags can raise
        flags = [
            (owner, "fp32_precision", "tf32" if tf32 else "ieee")
            for owner in (matmul, cudnn.conv, cudnn.rnn)
            if (owner.fp32_precision == "tf32") != tf32
        ]
    else:
        flags = [(each, "allow_tf32", tf32) for each in (matmul, cudnn) if each.allow_tf32 != tf32]
    return [*flags, (cudnn, "deterministic", True), (cudnn, "benchmark", False)]


@contextlib.contextmanager
def memory_errors() -> Iterator[None]:
    """Raises MemoryError for torch's ways of saying so."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or is_out_of_memory(error):
            raise MemoryError(summary(error)) from None
        raise
