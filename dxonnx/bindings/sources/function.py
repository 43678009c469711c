"""A Python function as a model."""

from __future__ import annotations

import inspect
import platform
from collections.abc import Callable, Mapping
from numbers import Number
from typing import Any

import numpy as np

from .base import About, Loaded, named_outputs, to_numpy


def takes_a_batch(function: Any) -> bool:
    """Whether it cannot be called without an argument, as what builds a model can."""
    try:
        inspect.signature(function).bind()
    except TypeError:
        return callable(function)
    except ValueError:  # a built-in that shows no signature
        return True
    return False


class Function(Loaded):
    """It gets an array, a list of texts, or a dict where each seed is several arrays."""

    no_gradient_reason = "a function gives none"

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self.about = About("python", platform.python_version(), takes_seeds=True)

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        first = next(iter(feeds.values()))
        if len(feeds) > 1:
            result = self._function({name: each.copy() for name, each in feeds.items()})
        else:
            result = self._function(first.tolist() if first.dtype.kind in "OU" else first.copy())
        count = len(first)
        if _is_rows(result, count):
            result = np.array([to_numpy(row) for row in result])
        outputs = {n: to_numpy(each) for n, each in named_outputs(result, _is_array).items()}
        for name, array in outputs.items():
            if array.shape[:1] != (count,):
                raise ValueError(
                    f"it must give a row for each seed of a batch, but for {count} its "
                    f"{name!r} has the shape {array.shape}"
                )
            if array.dtype.kind == "U":
                outputs[name] = array.astype(object)
        return outputs


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") or (
        isinstance(value, list) and bool(value) and _is_plain(value[0])
    )


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and _is_plain(value[0])
    return isinstance(value, (Number, str, np.generic))


def _is_rows(result: Any, count: int) -> bool:
    """Whether a list has an array for each seed. onnxruntime's has a batch for each output."""
    if not isinstance(result, list) or len(result) != count:
        return False
    shapes = {tuple(each.shape) if hasattr(each, "shape") else None for each in result}
    return len(shapes) == 1 and (shape := shapes.pop()) is not None and shape[:1] != (count,)
