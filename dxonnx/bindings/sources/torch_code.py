"""Read PyTorch's files: TorchScript, a whole pickled model, or weights."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ...portable.guards import Refusal, no_unpickling, step, untrusted
from ...portable.identify import ONLY_WEIGHTS, Source
from .torch_screening import screen
from .user_code import importing_from

_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model", "net")
_WRAPPER_PREFIXES = ("module.", "_orig_mod.", "model.")  # DataParallel, compile, Lightning


def from_file(source: Source, trust: bool) -> torch.nn.Module:
    if source.kind == "torchscript":
        screen(source.location, source.kind, trust)
        with step("PyTorch cannot read it"):
            return torch.jit.load(source.location, map_location="cpu")
    with importing_from([Path.cwd()] if trust else []):  # where its classes may be defined
        content = _unwrap(_torch_load(source.location, trust))
    if not isinstance(content, torch.nn.Module):
        raise Refusal(ONLY_WEIGHTS)
    return content


def _torch_load(file: str, trust: bool) -> Any:
    with step("PyTorch cannot read it", file), no_unpickling(file, trust):
        try:
            return torch.load(file, map_location="cpu", weights_only=not trust)
        except pickle.UnpicklingError as error:
            if "GLOBAL" not in str(error):
                raise ValueError("neither safetensors nor a PyTorch checkpoint") from None
            raise untrusted("it holds pickled Python objects", file) from None


def _unwrap(content: Any) -> Any:
    """The model or its weights, out of a training checkpoint that holds more."""
    for key in _CHECKPOINT_KEYS:
        if isinstance(content, Mapping) and isinstance(
            content.get(key), (Mapping, torch.nn.Module)
        ):
            return content[key]
    return content


def _read_weights(file: str, trust: bool) -> Mapping[str, Any]:
    with Path(file).open("rb") as stream:
        is_safetensors = stream.read(10)[8:] == b'{"'
    if is_safetensors:
        with step("cannot read it", file):
            from safetensors.torch import load_file

            return load_file(file)
    content = _unwrap(_torch_load(file, trust))
    if isinstance(content, torch.nn.Module):
        return content.state_dict()
    if not isinstance(content, Mapping):
        raise Refusal(f"holds a {type(content).__name__}, not a state dict", file)
    return content


def load_weights(model: torch.nn.Module, source: Source, trust: bool) -> None:
    file = str(source.weights)
    weights = _read_weights(file, trust)
    own = model.state_dict(keep_vars=True)
    for prefix in _WRAPPER_PREFIXES:
        if own.keys().isdisjoint(weights) and all(str(key).startswith(prefix) for key in weights):
            weights = {key[len(prefix) :]: value for key, value in weights.items()}
    with step(f"does not fit {source.location}", file):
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
        raise Refusal(f"does not fit {source.location}: {' and '.join(problems)}", file)
