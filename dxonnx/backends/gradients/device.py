"""Where torch computes, and with which arithmetic."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from dxonnx.backends import gpu
from dxonnx.backends.device import DeviceChoice, is_out_of_memory, resolve_device
from dxonnx.backends.gradients.twin import summary
from dxonnx.core.config import Device
from dxonnx.core.errors import DeviceError

_Flag = tuple[object, str, object]  # its owner, its name and the value wanted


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
def torch_threads(count: int) -> Iterator[None]:
    """The number is the whole process's, so it is put back."""
    usual = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


@contextlib.contextmanager
def memory_errors() -> Iterator[None]:
    """Raises MemoryError for torch's ways of saying so."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or is_out_of_memory(error):
            raise MemoryError(summary(error)) from None
        raise
