"""Run a model in its own framework."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.bindings.sources import shapes
from dxonnx.bindings.sources.base import Declared, Loaded
from dxonnx.bindings.sources.child import Child, find_python
from dxonnx.bindings.sources.loading import load
from dxonnx.portable.arrays import Json, Tensors
from dxonnx.portable.guards import Refusal
from dxonnx.portable.identify import identify, weights_of
from dxonnx.portable.runner import Runner, is_trusted
from dxonnx.portable.specs import Port


class ModelRunner(Runner):
    def __init__(self, path: Path, model: Json, settings: Json, environment: Json) -> None:
        trust, weights = is_trusted(), weights_of(path, settings.get("weights"))
        self._model: Loaded
        is_barred = settings.get("python") and not trust
        with _refusals(" With --trust, it runs in the audit's interpreter." if is_barred else ""):
            if trust and settings.get("python"):
                request = {"path": str(path), "weights": weights and str(weights), "trust": trust}
                python, timeout = find_python(settings["python"]), settings.get("timeout")
                self._model = Child(python, request | {"runtime": None, "settings": {}}, timeout)
            else:
                self._model = load(identify(str(path), weights), trust)
            inputs = shapes.inputs_of(self._model.about, settings.get("input_shapes") or ())
            self.inputs = list(map(port_of, inputs))
            self.outputs = list(map(port_of, shapes.find_outputs(self._model, inputs)))

    def run(self, outputs: Sequence[str], fed: Tensors) -> list[Any]:
        with _refusals():
            found = self._model.run({port.name: fed[port.name] for port in self.inputs})
        return [found[name] for name in outputs]


def port_of(declared: Declared, is_alone: bool = False) -> Port:
    is_text = declared.dtype in ("object", "string")
    dtype = np.dtype(object if is_text else declared.dtype)
    takes_sentences = is_text and is_alone and len(declared.shape) == 1
    return Port(declared.name, dtype, tuple(declared.shape), takes_sentences=takes_sentences)


@contextmanager
def _refusals(advice: str = "") -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise ValueError(f"{refusal}{advice}") from None
