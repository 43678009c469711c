"""Run an ONNX file in onnxruntime."""

import contextlib
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it must be set before the import

import numpy as np
import onnxruntime as ort

from dxonnx.portable.arrays import Json, Tensors
from dxonnx.portable.runner import Runner
from dxonnx.portable.specs import Port

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_SUFFIX = "ExecutionProvider"

OPTIMIZATIONS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
_WHOLE = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {f"tensor({name})": name for name in ("bool", "float16", *_WHOLE)}
_DTYPES |= {"tensor(float)": "float32", "tensor(double)": "float64"}


class ModelRunner(Runner):
    def __init__(self, path: Path, model: Json, settings: Json, environment: Json) -> None:
        self._provider = model["provider"]
        self._session = _open_session(path, self._provider, settings, environment)
        self.inputs = [_port(entry) for entry in self._session.get_inputs()]
        self.outputs = [_port(entry) for entry in self._session.get_outputs()]

    def run(self, outputs: Sequence[str], fed: Tensors) -> list[Any]:
        return list(self._session.run(outputs, fed))

    def remark(self) -> str | None:
        """onnxruntime can fall back to the CPU in any call, so ask after the last."""
        if self._provider in (CPU, *self._session.get_providers()):
            return None
        name = self._provider.removesuffix(_SUFFIX)
        return f"ran on {name} in the audit, but on the CPU here, so its answers may differ"


def short_name(provider: str) -> str:
    """As a model's entry has it."""
    return provider.removesuffix(_SUFFIX).lower()


def provider_named(short: str) -> str | None:
    return next((name for name in ort.get_available_providers() if short_name(name) == short), None)


def with_options(provider: str, options: Json, cuda_options: Json) -> list[Any]:
    """The providers of a session. The CPU takes the operators that the first does not."""
    first = provider, (cuda_options if provider == CUDA else {}) | options
    return [first] if provider == CPU else [first, CPU]


def _port(entry: Any) -> Port:
    shape = tuple(side if isinstance(side, int) and side > 0 else None for side in entry.shape)
    names = tuple(side if isinstance(side, str) else "" for side in entry.shape)
    return Port(entry.name, np.dtype(_DTYPES.get(entry.type, "object")), shape, names)


def _open_session(path: Path, provider: str, settings: Json, environment: Json) -> Any:
    ort.set_default_logger_severity(4)
    options = ort.SessionOptions()
    options.graph_optimization_level = OPTIMIZATIONS[settings.get("optimization", "all")]
    if settings.get("exact_int8"):
        options.add_session_config_entry("session.x64quantprecision", "1")
    with path.open("rb") as file:  # onnxruntime would go by the file's name
        is_ort = file.read(8)[4:] == b"ORTM"
    options.add_session_config_entry("session.load_model_format", "ORT" if is_ort else "ONNX")
    given = settings.get("provider_options") or {}
    if (provider != CPU or given) and provider in ort.get_available_providers():
        providers = with_options(provider, given, environment.get("cuda_options", {}))
        # A provider can fail to start in many ways, and the caller says so if it has.
        with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
            if provider != CPU and hasattr(ort, "preload_dlls"):  # for the CUDA that pip installed
                ort.preload_dlls()
            return ort.InferenceSession(str(path), options, providers)
    return ort.InferenceSession(str(path), options, [CPU])
