"""The child process: it loads one model, and answers calls until its input ends.

The model is a framework's own, or an exported file for this environment's release of its runtime.
As in `sources`, the code suits Python 3.8 and imports relatively.
"""

from __future__ import annotations

import dataclasses
import importlib
import importlib.metadata
import os
import sys
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..portable.guards import Refusal, Untrusted, root_cause, step
from ..portable.identify import identify
from .sources import wire
from .sources.base import About, Loaded
from .sources.loading import load, needing

_PACKAGES = {"litert": "ai-edge-litert"}  # where it is not named as the runtime is
_LEVELS = {"none": "ORT_DISABLE_ALL"}


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # frameworks and models print
    replies.write(wire.GREETING)
    try:
        model = _load(**wire.receive(requests))
    except Refusal as refusal:
        status = "untrusted" if isinstance(refusal, Untrusted) else "refused"
        wire.send(replies, (status, (str(refusal), refusal.file)))
        return
    wire.send(replies, ("done", dataclasses.asdict(model.about)))
    while requests.peek(1):
        method, feeds = wire.receive(requests)
        reply: tuple[str, Any]
        try:
            reply = "done", wire.packed(getattr(model, method)(wire.unpacked(feeds)))
        except Exception as error:  # whatever the framework raises
            reply = "failed", root_cause(error)
        wire.send(replies, reply)


def _load(
    path: str, weights: str | None, trust: bool, runtime: str | None, settings: dict[str, Any]
) -> Loaded:
    if runtime == "onnxruntime":  # its old releases are the ones that need an old Python
        return _Session(path, settings)
    if runtime:
        return _ByRunner(runtime, path, settings)
    return load(identify(path, Path(weights) if weights else None), trust)


class _Session(Loaded):
    def __init__(self, path: str, settings: dict[str, Any]) -> None:
        with needing("onnxruntime"):
            import onnxruntime as ort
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
        package.__path__ = [str(Path(__file__).parents[1])]
        vars(typing).setdefault("Self", Any)  # Python 3.10 lacks it
        with needing(runtime):
            runner = importlib.import_module(f"dxonnx.bindings.runners.{runtime}").ModelRunner
            version = importlib.metadata.version(_PACKAGES.get(runtime, runtime))
        with step(f"{runtime} {version} rejects it"):
            self._runner = runner(Path(path), {"provider": ""}, settings, {})
        self._outputs = [each.name for each in self._runner.outputs]
        self.about = About(runtime, version, provider=self._runner.provider)

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        results = self._runner.run(self._outputs, feeds)
        return {name: results[at] for at, name in enumerate(self._outputs)}
