"""A Keras model, on whichever backend Keras has in this interpreter."""

from __future__ import annotations

import contextlib
import functools
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...portable.guards import Refusal, no_unpickling, refuse_any, step
from .base import About, Declared, Loaded, named_outputs, to_numpy, unique
from .keras_import import keras
from .keras_screening import keras_config, keras_hazards

_IDLE = ("InputLayer", "Dropout", "Flatten", "Reshape", "Identity", "Permute", "Padding")
_FINISHING = ("Activation", "ReLU", "ELU", "BatchNormalization")  # may be fused with the last


def load_keras(file: str, trust: bool) -> Any:
    with step("Keras cannot read it"), tempfile.TemporaryDirectory() as scratch:
        config = keras_config(file)
        if config is None:
            raise Refusal("holds weights but no network. Save the whole model with model.save().")
        refuse_any(keras_hazards(config), trust)
        suffix = ".keras" if zipfile.is_zipfile(file) else ".h5"
        # Keras goes by the name, and would take a relative one such as hf://x for an address.
        path = Path(file).absolute()
        if path.suffix != suffix:
            path = shutil.copyfile(path, Path(scratch, f"source{suffix}"))
        with no_unpickling(file, trust):
            return keras.saving.load_model(str(path), compile=False, safe_mode=not trust)


class KerasModel(Loaded):
    def __init__(self, model: Any) -> None:
        self.model = model
        self._graph = getattr(model, "_functional", None) or model  # a Sequential keeps one inside
        # Of a functional model's inputs: a tensor, a list or a dict. A subclassed one has none.
        self.structure: Any = getattr(self._graph, "_inputs_struct", None)
        tensors = [] if self.structure is None else keras.tree.flatten(self.structure)
        inputs = [Declared(each.name, str(each.dtype), list(each.shape)) for each in tensors]
        backend = keras.backend.backend()
        policies = [each.dtype_policy for each in model._flatten_layers()]
        halves = [each.compute_dtype for each in policies if "float16" in str(each.compute_dtype)]
        self.about = About(
            "keras",
            keras.__version__,
            inputs,
            floats=halves[0] if halves else "float32",
            weight_bytes=4 * model.count_params() if model.built else 0,
            is_quantised=any(each.quantization_mode for each in policies),
            engine=f"{backend} {getattr(sys.modules.get(backend), '__version__', '')}".strip(),
        )
        self._no_gradient: Any = contextlib.nullcontext
        if backend == "torch":
            self._no_gradient = sys.modules["torch"].no_grad
        else:
            self.no_gradient_reason = f"Keras runs it in {backend}, and not in torch"

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        with self._no_gradient():
            outputs = self._outputs(self.model(self._packed(feeds), training=False))
        return {name: to_numpy(each) for name, each in outputs.items()}

    def layers(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        fused = self._exposed[1]
        return {name: each for name, each in self.steps(feeds).items() if name not in fused}

    def steps(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        with self._no_gradient():
            return {name: to_numpy(each) for name, each in self._traced(feeds)[1].items()}

    def in_torch(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        outputs, steps = self._traced(feeds)
        return {**steps, **outputs}

    def _packed(self, feeds: Mapping[str, Any]) -> Any:
        tensors = [
            each if keras.ops.is_tensor(each) else keras.ops.convert_to_tensor(each.copy())
            for each in feeds.values()
        ]
        if self.structure is None:
            return tensors if tensors[1:] else tensors[0]
        return keras.tree.pack_sequence_as(self.structure, tensors)

    def _outputs(self, result: Any) -> dict[str, Any]:
        names = list(getattr(self.model, "output_names", None) or ())
        if isinstance(result, (list, tuple)) and 1 < len(result) == len(set(names)):
            result = {names[at]: each for at, each in enumerate(result)}
        return named_outputs(result, keras.ops.is_tensor)

    def _traced(self, feeds: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        exposed, _, axes = self._exposed
        if exposed is None:
            return self._outputs(self.model(self._packed(feeds), training=False)), {}
        tensors = exposed(self._packed(feeds), training=False)
        ends = keras.tree.pack_sequence_as(self._graph._outputs_struct, tensors[len(axes) :])
        outputs, steps = self._outputs(ends), {}
        for at, (name, axis) in enumerate(axes.items()):
            key = f"{name} (layer)" if name in outputs else name
            steps[key] = keras.ops.moveaxis(tensors[at], axis, -1)
        return outputs, steps

    @functools.cached_property
    def _exposed(self) -> tuple[Any, set[str], dict[str, int]]:
        """A model of the same layers that also gives each one's output; the names of those that
        the next one only finishes; and the axis of each one's channels."""
        if self.structure is None:
            return None, set(), {}
        tensors: dict[str, Any] = {}
        fused, axes, axis = set(), {}, -1
        for _, nodes in sorted(self._graph._nodes_by_depth.items(), reverse=True):
            for node in nodes:
                layer, tensor = node.operation, node.outputs[0]
                kind = type(layer).__name__
                if not isinstance(layer, keras.Layer) or any(each in kind for each in _IDLE):
                    continue
                if "float" not in str(tensor.dtype) or len(tensor.shape) < 2:
                    continue
                if kind.endswith(_FINISHING):
                    fused |= {n for n, each in tensors.items() if each is node.input_tensors[0]}
                if hasattr(layer, "data_format"):
                    axis = 1 if layer.data_format == "channels_first" else -1
                name = unique(layer.name, tensors)
                tensors[name], axes[name] = tensor, axis
        ends = keras.tree.flatten(self._graph._outputs_struct)
        return keras.Model(self.structure, [*tensors.values(), *ends]), fused, axes
