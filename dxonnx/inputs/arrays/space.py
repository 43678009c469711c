"""Seeds that are several named arrays each, such as token ids with their mask."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from dxonnx.core.space import NumericSpace, Space
from dxonnx.portable.arrays import Array, Json, Tensors
from dxonnx.portable.formats import FileFormat
from dxonnx.portable.npz_format import Npz

_MAX_VALUES = 2**27


@dataclass(frozen=True)
class Part:
    name: str
    shape: tuple[int, ...]
    dtype: str  # in a saved input
    low: float
    high: float
    whole: bool
    free: bool  # whether it may change, unless the user says otherwise

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class ArraysSpace(NumericSpace):
    """An input is the values of all its parts, one after another."""

    kind = "multi-array"
    default_constraints = ("linf",)

    parts: tuple[Part, ...]

    @classmethod
    def of(cls, parts: Sequence[Part], dtype: np.dtype[Any]) -> Self:
        sizes = [part.size for part in parts]
        low = np.array([part.low for part in parts], dtype).repeat(sizes)
        high = np.array([part.high for part in parts], dtype).repeat(sizes)
        whole = np.array([part.whole for part in parts]).repeat(sizes)
        return cls((sum(sizes),), dtype, low, high, whole, parts=tuple(parts))

    @property
    def file_format(self) -> type[FileFormat]:
        return Npz

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each part lies in an input."""
        stops = np.cumsum([part.size for part in self.parts]).tolist()
        return {p.name: slice(n - p.size, n) for p, n in zip(self.parts, stops, strict=True)}

    def probes(self, samples: Array) -> Array:
        """Noise in a mask or a length could make an input that no model takes."""
        probes = super().probes(samples)
        held = np.repeat([not p.free for p in self.parts], [p.size for p in self.parts])
        for probe in probes:
            if not (samples == probe).all(axis=1).any():
                probe[held] = samples[0, held]
        return probes

    def named(self, batch: Array) -> Tensors:
        return {
            part.name: batch[:, self.places[part.name]].reshape(-1, *part.shape).astype(part.dtype)
            for part in self.parts
        }

    def to_json(self) -> Json:
        parts = [asdict(part) | {"shape": list(part.shape)} for part in self.parts]
        return Space.to_json(self) | {"parts": parts}

    @classmethod
    def from_json(cls, data: Json) -> Self:
        parts = [Part(**part | {"shape": tuple(part["shape"])}) for part in data["parts"]]
        if not (
            data["dtype"] in ("float32", "float64")
            and all(type(side) is int and side > 0 for part in parts for side in part.shape)
            and 0 < sum(part.size for part in parts) <= _MAX_VALUES
            and [sum(part.size for part in parts)] == data["shape"]
            and all(np.dtype(part.dtype).kind in "biuf" for part in parts)
            and all(-math.inf < part.low <= part.high < math.inf for part in parts)
        ):
            raise ValueError("impossible arrays")
        return cls.of(parts, np.dtype(data["dtype"]))
