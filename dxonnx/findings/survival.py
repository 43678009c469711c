"""Whether a finding survives what real inputs go through on their way to a model.

A split that only the exact saved values produce is unlikely to occur by itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.constraints.jpeg import compressed, is_compressible
from dxonnx.model import Ensemble
from dxonnx.spaces import ImageSpace, NumericSpace, Space, TableSpace
from dxonnx.types import Answers, Array, for_type

_QUALITY = 95
_PHOTO_SIDE = 64  # a grey image that is smaller, such as a digit, is rarely kept as JPEG
_LEAST_SHARE = 0.001
_NEAR = 0.02  # of the oracle's unit; more runs more inputs again, one at a time


@dataclass(frozen=True)
class Wear:
    """The least that happens to a real input."""

    name: str  # it completes "survives ..."
    apply: Callable[[Array], list[Array]]  # a batch to versions of it, which must all still split


def wear_for(space: Space) -> Wear | None:
    """`None` where survival is not measured."""
    return for_type(WEAR, space)(space)


def survivors(ensemble: Ensemble, values: Array, on_seeds: Answers) -> list[bool | None]:
    """Whether each input survives. It is `None` where nothing would happen to that input."""
    wear = wear_for(ensemble.models[0].space)
    survives: list[bool | None] = [None] * len(values)
    for versions in wear.apply(values) if wear else []:
        rows = [
            row
            for row, (version, value) in enumerate(zip(versions, values, strict=True))
            if survives[row] is not False and not np.array_equal(version, value, equal_nan=True)
        ]
        if rows:
            splits = _splits(ensemble, versions[rows], on_seeds[:, rows])
            for row, split in zip(rows, splits.tolist(), strict=True):
                survives[row] = split
    return survives


def _splits(ensemble: Ensemble, inputs: Array, on_seeds: Answers) -> Array:
    """Batches are much faster. Where their rounding could matter, the untouched files decide."""
    judgement = ensemble.oracle.judge(ensemble.answers(inputs, on_seeds), on_seeds)
    splits = judgement.clears(ensemble.min_margin)
    beyond = judgement.signed - ensemble.min_margin
    if len(near := np.flatnonzero(np.abs(beyond) < _NEAR * ensemble.oracle.unit)):
        expected = on_seeds[:, near]
        splits[near] = ensemble.disagree(ensemble.verdict(inputs[near], expected), expected)
    return splits


def _for_images(space: ImageSpace) -> Wear:
    *sides, channels = space.shape
    if is_compressible(space) and (channels == 3 or min(sides) >= _PHOTO_SIDE):
        return Wear(f"JPEG at quality {_QUALITY}", _jpeg)
    if space.whole.all():
        return Wear("noise of 1 grey level", _noise(space, lambda _: 1.0))
    return Wear("noise of 1/255 of the range", _noise(space, lambda _: _range(space) / 255))


def _for_numbers(space: NumericSpace) -> Wear | None:
    """Whole numbers other than 8-bit samples may be codes, for which the next is no near value."""
    if space.is_8bit:
        return Wear("noise of 1 level", _noise(space, lambda _: 1.0))
    if space.whole.all():
        return None
    size = _LEAST_SHARE * _range(space) * ~space.whole
    return Wear("noise of 0.1% of the range", _noise(space, lambda _: size))


def _for_tables(space: TableSpace) -> Wear | None:
    """Counts, flags and categories arrive exactly. Measurements hold about three digits."""
    measured = ~np.broadcast_to(space.whole, space.shape)
    measured[list(space.levels)] = False
    if not measured.any():
        return None
    noise = _noise(space, lambda rows: _LEAST_SHARE * np.abs(rows) * measured)
    return Wear("noise of 0.1% in each column of fractions", noise)


def _range(space: NumericSpace) -> Array:
    return space.high.astype(np.float64) - space.low


def _noise(
    space: NumericSpace, size: Callable[[Array], Array | float]
) -> Callable[[Array], list[Array]]:
    """One fixed pattern of signs and its opposite, so that a lucky direction does not count."""

    def apply(values: Array) -> list[Array]:
        noise = (2.0 * np.random.default_rng(0).integers(2, size=space.shape) - 1) * size(values)
        low, high = np.minimum(space.low, values), np.maximum(space.high, values)
        return [np.clip(values + each, low, high).astype(space.dtype) for each in (noise, -noise)]

    return apply


def _jpeg(batch: Array) -> list[Array]:
    return [np.stack([compressed(image, _QUALITY) for image in batch])]


WEAR: dict[type, Callable[[Any], Wear | None]] = {
    Space: lambda _: None,
    NumericSpace: _for_numbers,
    ImageSpace: _for_images,
    TableSpace: _for_tables,
}
