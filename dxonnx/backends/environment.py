"""What results can depend on, for a run's provenance."""

import contextlib
import importlib.metadata
import platform
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from dxonnx.backends.base import Backend
from dxonnx.backends.registry import backend_type
from dxonnx.backends.threads import thread_count

_LIBRARIES = ("dxonnx", "numpy", "onnx", "onnx-ir", "onnx2torch", "pillow", "torch")
# These choose onnxruntime's int8 kernels. Without VNNI, x86 sums saturate at 16 bits.
_INT8_FLAGS = ("avx2", "avx512f", "avx512_vnni", "avx_vnni", "amx_int8", "asimddp", "i8mm")


def environment(models: Iterable[Backend] = ()) -> dict[str, Any]:
    """It tells of the main backend, and of those of these models."""
    models = list(models)
    backends = dict.fromkeys([backend_type(), *(type(m) for m in models if not m.versions())])
    versions = _versions() | {each.runtime: _version(each) for each in backends}
    for model in models:
        for package, version in model.versions().items():
            is_second = model.entry.python and versions.get(package, version) != version
            versions[f"{package} ({model.entry.python})" if is_second else package] = version
    cpu = _cpu_info()
    flags = (cpu.get("flags") or cpu.get("Features", "")).split()
    return {
        "versions": versions,
        "platform": platform.platform(),
        "cpu": cpu.get("model name") or platform.processor() or platform.machine(),
        "cpu_flags": [flag for flag in _INT8_FLAGS if flag in flags],
        "threads": thread_count(),
        **{key: value for each in backends for key, value in each.settings().items()},
    }


def _version(backend: type[Backend]) -> str:
    try:
        return backend.version()
    except importlib.metadata.PackageNotFoundError:  # it is installed under another name
        return "unknown"


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[library] = importlib.metadata.version(library)
    return versions


def _cpu_info() -> dict[str, str]:
    """Linux's account of the first processor; empty on other systems."""
    try:
        first = Path("/proc/cpuinfo").read_text(errors="replace").partition("\n\n")[0]
    except OSError:
        return {}
    fields = (line.partition(":") for line in first.splitlines())
    return {key.strip(): value.strip() for key, _, value in fields}
