"""A model in its own framework: PyTorch, Keras, TensorFlow, MXNet or a Python function."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from dxonnx.backends.base import Backend, NoGradientError, Precision, RunError
from dxonnx.backends.source import calls
from dxonnx.backends.source.held import held
from dxonnx.bindings.runners.source import port_of
from dxonnx.bindings.sources import shapes
from dxonnx.bindings.sources.base import Declared, Loaded
from dxonnx.bindings.sources.loading import from_object, load
from dxonnx.core.config import ModelConfig
from dxonnx.core.config.trust import is_trusted
from dxonnx.core.errors import ConfigError
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.portable.guards import Refusal
from dxonnx.portable.identify import IN_MEMORY, fingerprint, identify

_IN_A_CHILD = ("saved_model", "mxnet")  # their frameworks do not share a process well with torch


class SourceBackend(Backend):
    """One that declares no inputs has none until `declare` gives it some."""

    runtime = "python"  # until it is loaded
    may_branch = True

    def __init__(self, path: Path, loaded: Loaded, files: Mapping[str, Path]) -> None:
        super().__init__(path)
        self.files = {name: file.resolve() for name, file in files.items()}
        self.loaded, self.about = loaded, loaded.about
        self.trust, self.held = is_trusted(), held(path)  # with which a worker loads it again
        self.runtime = self.about.runtime  # type: ignore[misc]
        self.takes_seeds = self.about.takes_seeds
        self.no_gradient_reason = loaded.no_gradient_reason or ""
        self.producer = f"{self.runtime} {self.about.version}"
        self.inputs, self.outputs = [], []
        self.misfit: RunError | None = None  # why it cannot take another model's inputs
        self._layer_shapes: dict[str, tuple[int, ...]] | None = None

    @classmethod
    def open(cls, entry: ModelConfig) -> Self:
        calls.check_on_cpu(entry)
        with calls.refusals(entry.path):
            self = cls(entry.path, *_load(entry))
        try:
            inputs = shapes.inputs_of(self.about, entry.input_shapes or ())
        except ValueError as cause:
            raise ConfigError(f"{entry.path}: input_shapes: {cause}") from None
        if inputs:
            self.declare(inputs)
        return self

    def declare(self, inputs: Sequence[Declared]) -> None:
        """Finds its outputs by running it. Raises RunError if it does not take such inputs."""
        try:
            outputs = shapes.find_outputs(self.loaded, inputs)
        except (Refusal, MemoryError) as error:
            raise calls.as_error(error, self.path) from None
        except (Exception, SystemExit) as error:
            fed = ", ".join(f"{shapes.spell(each.shape)}:{each.dtype}" for each in inputs)
            raise RunError(
                f"{self.path}: does not run on an input of shape {fed}: {calls.cause_of(error)}"
            ) from None
        self.inputs = [port_of(each, is_alone=not inputs[1:]) for each in inputs]
        self.outputs = list(map(port_of, outputs))

    @cached_property
    def fingerprint(self) -> str:
        with calls.refusals(self.path):
            return fingerprint(self.entry.path, self.entry.weights)

    def versions(self) -> dict[str, str]:
        engine, _, version = self.about.engine.partition(" ")
        return {self.runtime: self.about.version} | ({engine: version} if version else {})

    @cached_property
    def precision(self) -> Precision:
        if self.about.is_quantised:
            return "quantised"
        return "float16" if "float16" in self.about.floats else "float32"

    @cached_property
    def cost(self) -> int:
        """The weights of a model that is code, or in memory, are in no file of its own."""
        return max(super().cost, self.about.weight_bytes)

    def run(self, feeds: Tensors, outputs: Sequence[str]) -> list[Any]:
        found = self._call(self.loaded.run, feeds)
        try:
            return [found[name] for name in outputs]
        except KeyError as name:
            raise RunError(f"{self.path}: gives its output {name} for some inputs only") from None

    def layers(self, feeds: Tensors) -> Mapping[str, Array]:
        """Those that ran on the first input. One that another input bypasses gives zeros."""
        found = self._call(self.loaded.layers, feeds)
        if self._layer_shapes is None:
            self._layer_shapes = {name: each.shape for name, each in found.items()}
        return self._filled(found, feeds, lambda shape: np.zeros(shape, np.float32))

    def steps(self, feeds: Tensors) -> tuple[Mapping[str, Array], set[str]]:
        """For `blame`: the output of every module or layer that this input passes through, and
        the names of those that an exporter may fuse with the next."""
        steps = self._call(self.loaded.steps, feeds)
        return steps, steps.keys() - self._call(self.loaded.layers, feeds).keys()

    def in_torch(self, feeds: Mapping[str, Any]) -> Mapping[str, Any]:
        if self.loaded.no_gradient_reason:
            raise NoGradientError(self.no_gradient_reason)
        found = self.loaded.in_torch(self._in_order(feeds))
        return found | self._filled(found, feeds, next(iter(found.values())).new_zeros)

    @property
    def has_gradient(self) -> bool:
        return not self.loaded.no_gradient_reason

    def _filled(
        self, found: Mapping[str, Any], feeds: Mapping[str, Any], zeros: Callable[[Any], Any]
    ) -> dict[str, Any]:
        count = feeds[self.inputs[0].name].shape[:1]
        return {
            name: found[name] if name in found else zeros((*count, *shape[1:]))
            for name, shape in (self._layer_shapes or {}).items()
        }

    def _in_order(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        return {port.name: feeds[port.name] for port in self.inputs}

    def _call(self, method: Callable[[Tensors], Tensors], feeds: Tensors) -> Tensors:
        try:
            return method(self._in_order(feeds))
        except (Exception, SystemExit, Refusal) as error:
            raise calls.as_error(error, self.path, self.runtime) from None


def _load(entry: ModelConfig) -> tuple[Loaded, dict[str, Path]]:
    path = entry.path
    if path.suffix == IN_MEMORY:
        if (model := held(path)) is None:
            raise ConfigError(
                f"{path}: stands for a model that was in memory. Give it again, as in "
                "dxonnx.verify(run, {NAME: model}), or its file as NAME=FILE."
            )
        if entry.python or entry.weights:
            raise ConfigError(f"{path}: is in memory, so `python` and `weights` do not apply")
        return from_object(model), {path.name: path}
    source = identify(str(path), entry.weights)
    if entry.python or source.kind in _IN_A_CHILD:
        return calls.start_child(entry), source.files()
    return load(source, is_trusted()), source.files()
