"""What a model offers once its framework has loaded it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Declared:
    name: str
    dtype: str
    shape: Sequence[int | None]  # None: any size


@dataclasses.dataclass(frozen=True)
class About:
    """Plain data, which a child process can send."""

    runtime: str
    version: str
    inputs: Sequence[Declared] = ()  # none, if the model does not declare them
    keywords: Sequence[str] = ()  # the names under which it takes arguments
    floats: str = "float32"  # the type of its weights
    weight_bytes: int = 0
    is_quantised: bool = False
    engine: str = ""  # what computes for the runtime, with its version
    takes_seeds: bool = False  # it is a function, which does its own preprocessing
    provider: str = ""  # the kernels that run an exported file, where its runner tells


class Loaded:
    """Each call may raise whatever the framework does."""

    about: About
    no_gradient_reason: str | None = None

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Every output, as an array of its own. `feeds` are in the model's order."""
        raise NotImplementedError

    def layers(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs of the layers that ran, in order and with the channels last."""
        return {}

    def steps(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """The same with those that an exporter may fuse into the next, such as a convolution."""
        return self.layers(feeds)

    def in_torch(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs and `layers`, from and as torch's tensors."""
        raise NotImplementedError


def named_outputs(result: Any, is_tensor: Callable[[Any], bool]) -> dict[str, Any]:
    """The tensors in what a model returned, by its own keys or else by their places."""
    found = {}
    for path, tensor in _leaves(result, is_tensor, ()):
        is_named = bool(path) and isinstance(path[0], str)
        found["_".join(map(str, path if is_named else ("output", *path)))] = tensor
    if not found:
        raise TypeError(f"it returns a {type(result).__name__} that holds no tensor")
    return found


def _leaves(
    value: Any, is_tensor: Callable[[Any], bool], path: tuple[str | int, ...]
) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if is_tensor(value):
        yield path, value
        return
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, is_tensor, (*path, str(key)))
    elif isinstance(value, (list, tuple)):
        for at, inner in enumerate(value):
            yield from _leaves(inner, is_tensor, (*path, at) if value[1:] else path)


def to_numpy(tensor: Any) -> Any:
    """A copy, because a model may reuse its output's memory. NumPy has no bfloat16."""
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
        if tensor.is_quantized:
            tensor = tensor.dequantize()
        return (tensor.float() if "bfloat16" in str(tensor.dtype) else tensor).numpy().copy()
    array = np.array(tensor)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def unique(name: str, taken: Mapping[str, Any]) -> str:
    """For a layer that is called more than once."""
    candidate, call = name, 1
    while candidate in taken:
        call += 1
        candidate = f"{name} (call {call})"
    return candidate


def by_keyword(feeds: Mapping[str, Any], keywords: Sequence[str]) -> Mapping[str, Any]:
    """Inputs under a model's own names, which are taken in order where they have others."""
    if set(feeds) == set(keywords):
        return feeds
    if len(feeds) != len(keywords):
        raise ValueError(f"it takes {len(keywords)} inputs ({', '.join(keywords[:4])})")
    return {keywords[at]: each for at, each in enumerate(feeds.values())}
