"""Whether models run on the CPU or with CUDA."""

import re
from dataclasses import dataclass
from typing import Literal

from dxonnx.backends.registry import backend_type
from dxonnx.core.config import Device
from dxonnx.core.errors import DeviceError

Provider = Literal["cpu", "cuda"]

_OUT_OF_MEMORY = re.compile(
    r"bad.alloc|out of memory|(failed to|can't) allocate memory|not enough memory"
    r"|ALLOC(ATION)?_FAILED|resource allocation failed",  # the words of cuDNN and cuBLAS
    re.IGNORECASE,
)


@dataclass(frozen=True)
class DeviceChoice:
    name: Provider
    reason: str | None = None  # why CUDA is not used, where it was tried


def resolve_device(device: Device) -> DeviceChoice:
    """The main backend's device. Raises DeviceError if "cuda" is asked for and does not work."""
    if device == "cpu":
        return DeviceChoice("cpu")
    if (problem := backend_type().cuda_problem()) is None:
        return DeviceChoice("cuda")
    if device == "cuda":
        raise DeviceError(f"CUDA was asked for, but does not work here: {problem}.")
    return DeviceChoice("cpu", problem)


def is_out_of_memory(error: BaseException) -> bool:
    """Neither onnxruntime nor torch on the CPU has an exception class for it."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))
