"""A reference with its seeds, and the copies of it whose right verdict is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto

from dxonnx.portable.arrays import Array, Tensors

# An exact copy computes the same function, so it must pass. A rounded one may also be `unsure`.
EXACT = "twin", "outputs renamed", "simplified", "other opset"
ROUNDED = "float16", "float16 in and out", "static int8", "dynamic int8"
CALIBRATION = 100  # inputs, none of them a seed


@dataclass(frozen=True)
class Family:
    reference: ModelProto
    seeds: Mapping[str, Any]  # the config's `[seeds]`
    bad: Mapping[str, ModelProto] = field(default_factory=dict)
    conversions: Sequence[str] = EXACT + ROUNDED  # that make faithful copies of it
    faithful: Mapping[str, ModelProto] = field(default_factory=dict)  # any further ones
    calibration: Sequence[Tensors] = ()
    entry: Mapping[str, Any] = field(default_factory=dict)  # every model's `[[models]]` keys
    oracle: Mapping[str, Any] = field(default_factory=dict)


def array_seeds(folder: Path, values: Array, labels: Array | None = None) -> dict[str, str]:
    np.save(folder / "seeds.npy", values)
    if labels is None:
        return {"path": str(folder / "seeds.npy")}
    np.save(folder / "labels.npy", labels)
    return {"path": str(folder / "seeds.npy"), "labels": str(folder / "labels.npy")}


def drawn_digits(
    rng: np.random.Generator, folder: Path, images: Array, labels: Array, count: int
) -> tuple[dict[str, str], Array]:
    """The seeds, and other digits to calibrate on."""
    order = rng.permutation(len(images))
    seeds = array_seeds(folder, images[order[:count]], labels[order[:count]])
    return seeds, images[order[-CALIBRATION:]]


def feeds_of(name: str, values: Array) -> list[Tensors]:
    return [{name: np.float32(row[None])} for row in values]


def planes(images: Array) -> Array:
    """Pictures of 8 bits as PyTorch's models take them."""
    return np.float32(images.transpose(0, 3, 1, 2) / 255)
