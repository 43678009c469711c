"""Build a PyTorch model from the user's code, or from a checkpoint."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import pickle
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from .job import Job, Refusal, step, untrusted

_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model", "net")
_WRAPPER_PREFIXES = ("module.", "_orig_mod.", "model.")  # DataParallel, compile, Lightning


def from_callable(job: Job) -> torch.nn.Module:
    module, _, attribute = job.source.rpartition(":")
    with step("cannot import it"):
        model: Any = functools.reduce(getattr, attribute.split("."), _import(module))
    if not isinstance(model, torch.nn.Module):
        with step("calling it with no arguments failed"):
            model = model()
    if not isinstance(model, torch.nn.Module):
        raise Refusal(f"returns a {type(model).__name__}, not a torch.nn.Module")
    if job.weights:
        _load_weights(model, job, job.weights)
    else:
        job.notes.append("No --weights were given: the model has those that its code gave it.")
    return model


def from_pickle(job: Job) -> torch.nn.Module:
    """A whole model that was written with `torch.save`."""
    sys.dont_write_bytecode = True
    sys.path.append(str(Path.cwd()))  # where its classes may be defined
    content = _unwrap(_torch_load(job, job.source))
    if not isinstance(content, torch.nn.Module):
        raise Refusal(
            "holds weights but no network. Name the code that builds it: "
            f"dxonnx export module:callable --weights {job.source}"
        )
    return content


def _import(name: str) -> ModuleType:
    sys.dont_write_bytecode = True  # leave no __pycache__ in the user's folders
    if not name.endswith(".py"):
        sys.path.insert(0, str(Path.cwd()))
        return importlib.import_module(name)
    path = Path(name).resolve()
    sys.path[:0] = [str(path.parent), str(Path.cwd())]
    unique = f"user_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(unique, path)
    assert spec and spec.loader  # true of every .py file
    module = sys.modules[unique] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _torch_load(job: Job, file: str) -> Any:
    with step("PyTorch cannot read it", file), job.no_unpickling(file):
        try:
            return torch.load(file, map_location="cpu", weights_only=not job.trust)
        except pickle.UnpicklingError as error:
            if "GLOBAL" not in str(error):
                raise ValueError("neither safetensors nor a PyTorch checkpoint") from None
            raise Refusal(untrusted("it holds pickled Python objects"), file) from None


def _unwrap(content: Any) -> Any:
    """The model or its weights, out of a training checkpoint that holds more."""
    for key in _CHECKPOINT_KEYS:
        if isinstance(content, Mapping) and isinstance(
            content.get(key), (Mapping, torch.nn.Module)
        ):
            return content[key]
    return content


def _read_weights(job: Job, file: str) -> Mapping[str, Any]:
    with Path(file).open("rb") as stream:
        is_safetensors = stream.read(10)[8:] == b'{"'
    if is_safetensors:
        with step("cannot read it", file):
            from safetensors.torch import load_file

            return load_file(file)
    content = _unwrap(_torch_load(job, file))
    if isinstance(content, torch.nn.Module):
        return content.state_dict()
    if not isinstance(content, Mapping):
        raise Refusal(f"holds a {type(content).__name__}, not a state dict", file)
    return content


def _load_weights(model: torch.nn.Module, job: Job, file: str) -> None:
    weights = _read_weights(job, file)
    own = model.state_dict(keep_vars=True)
    for prefix in _WRAPPER_PREFIXES:
        if own.keys().isdisjoint(weights) and all(str(key).startswith(prefix) for key in weights):
            weights = {key[len(prefix) :]: value for key, value in weights.items()}
    with step(f"does not fit {job.source}", file):
        missing, unexpected = model.load_state_dict(weights, strict=False)
    # safetensors stores a tied weight under only one of its names.
    loaded = {id(own[key]) for key in weights if key in own}
    missing = [key for key in missing if id(own[key]) not in loaded]
    problems = [
        f"{len(keys)} {what} (first: {keys[0]!r})"
        for what, keys in (("weights are missing", missing), ("are not the model's", unexpected))
        if keys
    ]
    if problems:
        raise Refusal(f"does not fit {job.source}: {' and '.join(problems)}", file)
