"""Models that live in memory. A small file stands for each, and says which one it was."""

import hashlib
import inspect
import json
import secrets
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.bindings.sources.base import to_numpy
from dxonnx.bindings.sources.loading import framework_of

_held: dict[Path, Callable[[], Any]] = {}
_PROCESS = secrets.token_hex(8)


def is_model(value: Any) -> bool:
    return bool(framework_of(value)) or (callable(value) and not isinstance(value, type))


def hold(path: Path, model: Any) -> None:
    """For as long as its owner keeps it."""
    try:
        reference = weakref.WeakMethod(model) if inspect.ismethod(model) else weakref.ref(model)
        _held[path.resolve()] = reference
    except TypeError:  # a built-in, which stays in any case
        _held[path.resolve()] = lambda: model


def held(path: Path) -> Any:
    """`None` if it was another process's, or has been dropped."""
    reference = _held.get(path.resolve())
    return reference() if reference else None


def description(model: Any) -> bytes:
    """What its file holds: its kind and a hash, and neither its weights nor its code."""
    digest = hashlib.sha256()
    for part in _parts(model):
        digest.update(part)
    kind = getattr(model, "__qualname__", type(model).__qualname__)
    return json.dumps({"in_memory": kind, "sha256": digest.hexdigest()}).encode()


def _parts(model: Any) -> Iterator[Any]:
    framework = framework_of(model)
    if framework is None:  # nothing shows what a function depends on, so it is like no other
        yield f"{_PROCESS} {id(getattr(model, '__self__', model))}".encode()
        return
    if framework == "keras":
        modules, weights = [], [each.value for each in model.weights]
    elif hasattr(model, "modules"):
        modules, weights = list(model.modules()), [*model.parameters(), *model.buffers()]
    else:
        modules, weights = [], list(model.state_dict.values())
    for module in modules:
        plain = {k: v for k, v in vars(module).items() if isinstance(v, int | float | str | tuple)}
        plain.pop("training", None)
        code = getattr(vars(type(module)).get("forward"), "__code__", None)
        yield repr((type(module).__name__, plain)).encode()
        yield code.co_code if code else b""
    for weight in weights:
        yield np.ascontiguousarray(to_numpy(weight)).data
