"""An input's shape as users write it, and the outputs that a model gives for such inputs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .base import About, Declared, Loaded

TYPES = ("float32", "float16", "float64", "uint8", "int8", "int32", "int64", "bool")

_SHAPE = re.compile(r"(n|[1-9][0-9]*)([x,×]([1-9][0-9]*|\?))*")
# Tried for the axes that a model leaves open. Networks with patches or a dense layer take just one.
_SIDES = (32, 224, 28, 256, 384)
_SECOND_SIDE = 64  # which shows the axes of the outputs that follow those of the inputs


def parse(text: str, default_name: str = "input") -> Declared:
    """`NAME=Nx3x?x?:float32`. Its dtype is empty if it names none. Raises ValueError."""
    name, _, rest = text.rpartition("=")
    shape, _, dtype = rest.lower().replace(" ", "").partition(":")
    if not _SHAPE.fullmatch(shape):
        raise ValueError("expected a shape such as 1x3x224x224, with N first for any batch size")
    if dtype and dtype not in (*TYPES, "uint16", "int16", "uint32", "uint64", "object"):
        raise ValueError(f"the type must be one of {', '.join(TYPES)}")
    sizes = [None if size in "n?" else int(size) for size in re.split("[x,×]", shape)]
    return Declared(name or default_name, dtype, sizes)


def inputs_of(model: About, texts: Sequence[str]) -> Sequence[Declared]:
    """What a model declares stands, and `texts` can only fix the sizes that it leaves open. An
    input that names no type has that of the weights."""
    given = [parse(t, f"input_{at}" if texts[1:] else "input") for at, t in enumerate(texts)]
    if not model.inputs:
        return [Declared(p.name, p.dtype or as_fed(model.floats), p.shape) for p in given]
    if [len(each.shape) for each in model.inputs] != [len(each.shape) for each in given]:
        return model.inputs
    return [
        Declared(own.name, own.dtype, [n or given[at].shape[i] for i, n in enumerate(own.shape)])
        for at, own in enumerate(model.inputs)
    ]


def as_fed(floats: str) -> str:
    return floats if floats in TYPES else "float32"


def spell(shape: Sequence[int | None]) -> str:
    return "x".join(str(size or ("?" if axis else "N")) for axis, size in enumerate(shape))


def find_outputs(model: Loaded, inputs: Sequence[Declared]) -> list[Declared]:
    """By running it. Raises what the framework does, if it takes no input of these shapes."""
    is_open = any(None in each.shape[1:] for each in inputs)
    guesses = [(side, channels) for channels in (3, 1) for side in _SIDES]
    failures = []
    for side, channels in guesses if is_open else guesses[:1]:
        try:
            first = model.run(_noise(inputs, 1, side, channels))
            break
        except Exception as error:
            failures.append(error)
    else:
        raise failures[0]
    second = first
    for other in (_SECOND_SIDE, side) if is_open else (side,):
        try:
            second = model.run(_noise(inputs, 2, other, channels))
            break
        except Exception:  # whether it takes batches is found out on the seeds
            continue
    return [_output(name, each, second.get(name, each)) for name, each in first.items()]


def _output(name: str, first: Any, second: Any) -> Declared:
    sides = second.shape if first.ndim == second.ndim else first.shape
    shape = [side if side and side == sides[at] else None for at, side in enumerate(first.shape)]
    return Declared(name, first.dtype.name, shape)


def _noise(inputs: Sequence[Declared], batch: int, side: int, channels: int) -> dict[str, Any]:
    random, feeds = np.random.default_rng(0), {}
    for each in inputs:
        guess = [batch, channels if len(each.shape) == 4 and each.shape[3] not in (1, 3) else side]
        shape = [size or (*guess, side)[min(at, 2)] for at, size in enumerate(each.shape)]
        if each.dtype == "object":
            feeds[each.name] = np.full(shape, "a", object)
        elif each.dtype.startswith("float"):
            feeds[each.name] = np.asarray(random.random(shape), each.dtype)
        else:  # 0 is the one index that every table has, but a mask must show something
            feeds[each.name] = np.full(shape, "mask" in each.name.lower(), each.dtype)
    return feeds
