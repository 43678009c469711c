"""What the NVIDIA driver says. Asking it loads neither CUDA's libraries nor torch."""

import ctypes
import functools
import os
import sys


@functools.cache
def driver_problem() -> str | None:
    """Why neither library can have a GPU, if that is so."""
    try:
        status = _driver().cuInit(0)
    except OSError:
        return "no NVIDIA driver is installed"
    return f"the NVIDIA driver finds no usable GPU (CUDA error {status})" if status else None


def gpu_memory() -> int | None:
    """The bytes of the GPU that both libraries use, which is the first visible one."""
    if driver_problem():
        return None
    driver, device, size = _driver(), ctypes.c_int(), ctypes.c_size_t()
    driver.cuDeviceGet(ctypes.byref(device), 0)
    driver.cuDeviceTotalMem_v2(ctypes.byref(size), device)
    return size.value or None


def visible_gpus() -> list[str]:
    """Each as `CUDA_VISIBLE_DEVICES` would name it."""
    if driver_problem():
        return []
    count = ctypes.c_int()
    _driver().cuDeviceGetCount(ctypes.byref(count))
    if named := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return named.split(",")[: count.value]
    return [str(at) for at in range(count.value)]


def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
