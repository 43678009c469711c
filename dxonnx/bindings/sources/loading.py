"""The one way from a source, or an object in memory, to a model that can be run."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...portable.guards import Refusal, root_cause, step
from ...portable.identify import Source
from .base import Loaded
from .function import Function, takes_a_batch
from .user_code import imported

_INSTALL = {
    "torch": "torch",
    "keras": "Keras 3 (pip install 'dxonnx[keras]')",
    "tensorflow": "tensorflow",
    "mxnet": "mxnet 1.9, on Python 3.8",
    "onnxruntime": "onnxruntime",
}


def load(source: Source, trust: bool) -> Loaded:
    """Raises Refusal. Each framework is imported only if it is needed."""
    if source.kind == "callable":
        with imported(source.location) as named:
            return _from_code(named, source, trust)
    if source.kind == "keras":
        with needing("keras"):
            from .keras_model import KerasModel, load_keras
        return KerasModel(load_keras(source.location, trust))
    if source.kind == "saved_model":
        with needing("tensorflow"):
            from .saved_model import SavedModel
        return SavedModel(source.location, trust)
    if source.kind == "mxnet":
        with needing("mxnet"):
            from .mxnet_model import MxnetModel
        return MxnetModel(source.location, str(source.weights))
    with needing("torch"):
        from .torch_code import from_file
        from .torch_module import TorchModule
        from .torch_program import TorchProgram, load_program
    if source.kind == "pt2":
        return TorchProgram(load_program(source.location, trust))
    return TorchModule(from_file(source, trust))


@contextmanager
def needing(runtime: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a framework that is too old for its NumPy fails in other ways
        raise Refusal(
            f"running it needs {_INSTALL.get(runtime, runtime)}, and {sys.executable} says "
            f"{root_cause(error)}. `python` in its [[models]] entry names another environment."
        ) from None


def framework_of(model: object) -> str | None:
    """Of an object. Whoever holds one has imported its framework."""
    keras, torch = sys.modules.get("keras"), sys.modules.get("torch")
    if keras and isinstance(model, keras.Layer):  # on its torch backend, it is a module too
        return "keras"
    if torch and isinstance(model, (torch.nn.Module, torch.export.ExportedProgram)):
        return "torch"
    return None


def from_object(model: Any) -> Loaded:
    """The object stays as it is."""
    framework = framework_of(model)
    if framework == "keras":
        from .keras_model import KerasModel

        return KerasModel(model)
    if framework == "torch":
        from .torch_module import TorchModule, own_copy
        from .torch_program import TorchProgram

        with step("cannot be copied"):
            return TorchModule(own_copy(model)) if _is_module(model) else TorchProgram(model)
    return Function(model)


def _is_module(model: object) -> bool:
    return isinstance(model, sys.modules["torch"].nn.Module)


def _from_code(named: Any, source: Source, trust: bool) -> Loaded:
    model = named
    if not framework_of(named) and (isinstance(named, type) or not takes_a_batch(named)):
        with step("calling it with no arguments failed"):
            model = named()
    framework = framework_of(model)
    if framework == "torch" and _is_module(model):
        from .torch_code import load_weights
        from .torch_module import TorchModule

        if source.weights:
            load_weights(model, source, trust)
        return TorchModule(model)
    if source.weights:
        raise Refusal("is no torch.nn.Module, so `weights` cannot be loaded into it")
    if not (framework or takes_a_batch(model)):
        raise Refusal(
            f"returns a {type(model).__name__}, not a torch.nn.Module, a Keras model or a function"
        )
    return from_object(model)
