"""An exported file, in the version of its runtime that another environment has."""

from __future__ import annotations

import importlib
import importlib.metadata
import sys
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .base import About, Loaded
from .guards import step
from .loading import needing

_PACKAGES = {"litert": "ai-edge-litert"}  # where it is not named as the runtime is
_LEVELS = {"none": "ORT_DISABLE_ALL"}


def open_file(runtime: str, path: str, settings: dict[str, Any]) -> Loaded:
    if runtime == "onnxruntime":  # its old releases are the ones that need an old Python
        return _Session(path, settings)
    return _ByRunner(runtime, path, settings)


class _Session(Loaded):
    def __init__(self, path: str, settings: dict[str, Any]) -> None:
        with needing("onnxruntime"):
            ort = importlib.import_module("onnxruntime")
        options, level = ort.SessionOptions(), settings.get("optimization", "all")
        options.graph_optimization_level = getattr(
            ort.GraphOptimizationLevel, _LEVELS.get(level, f"ORT_ENABLE_{level.upper()}")
        )
        if settings.get("exact_int8"):
            options.add_session_config_entry("session.x64quantprecision", "1")
        options.intra_op_num_threads = settings.get("threads", 0)
        with step(f"onnxruntime {ort.__version__} rejects it"):
            self._session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._outputs = [each.name for each in self._session.get_outputs()]
        self.about = About("onnxruntime", ort.__version__)

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        results = self._session.run(self._outputs, feeds)
        return {name: results[at] for at, name in enumerate(self._outputs)}


class _ByRunner(Loaded):
    """Through the runner that reproduce.py has for its runtime."""

    def __init__(self, runtime: str, path: str, settings: dict[str, Any]) -> None:
        package = sys.modules["dxonnx"] = types.ModuleType("dxonnx")
        package.__path__ = [str(Path(__file__).parents[2])]
        vars(typing).setdefault("Self", Any)  # Python 3.10 lacks it
        with needing(runtime):
            runner = importlib.import_module(f"dxonnx.portable.runners.{runtime}").ModelRunner
            version = importlib.metadata.version(_PACKAGES.get(runtime, runtime))
        with step(f"{runtime} {version} rejects it"):
            self._runner = runner(Path(path), {"provider": ""}, settings, {})
        self._outputs = [each.name for each in self._runner.outputs]
        self.about = About(runtime, version, provider=self._runner.provider)

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        results = self._runner.run(self._outputs, feeds)
        return {name: results[at] for at, name in enumerate(self._outputs)}
