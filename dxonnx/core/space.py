"""What every space offers. A batch of a space's inputs has the shape `(n, *shape)`."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from dxonnx.portable.arrays import Array, Json, Tensors
from dxonnx.portable.formats import FileFormat, Npy

Move = tuple[int, Any, Any]  # a column, its value in the seed, and its value now

_MAX_VALUES = 2**29  # in one input: 2 GiB as float32
_PROBES, _LARGE_PROBES = 5, 3  # fewer for photos, on which one run can take a second
_LARGE_VALUES = 50_000


@dataclass(frozen=True, eq=False)
class Space(ABC):
    """What a valid input is, in the user's units. Seeds and findings are arrays of this form."""

    kind: ClassVar[str]  # its name in `INPUTS`, in run.json and in messages
    default_constraints: ClassVar[tuple[str, ...]]

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    columns: tuple[str, ...] = field(default=(), kw_only=True)  # their names, if inputs have any

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def real(self) -> np.dtype[Any]:
        """The type in which a search holds inputs."""
        return self.dtype

    @property
    def file_format(self) -> type[FileFormat]:
        return Npy

    @cached_property
    def files(self) -> FileFormat:
        """Saves and loads one input, exactly."""
        return self.file_format(self.to_json())

    @abstractmethod
    def blank(self) -> Array:
        """Some valid input, for when no seed is at hand."""

    @abstractmethod
    def probes(self, samples: Array) -> Array:
        """A few distinct inputs, like these seeds, on which to check ways of running a model."""

    def column_name(self, index: int) -> str:
        return self.columns[index] if self.columns else str(index)

    def moves(self, seed: Array, value: Array) -> list[Move]:
        """The columns in which an input differs from its seed, if inputs have columns."""
        return []

    def named(self, batch: Array) -> Tensors:
        """The parts of some inputs that their array holds only in code, as the user knows them."""
        return {}

    def sparse_entries(self, seed: Array) -> list[tuple[int, float]] | None:
        """A seed's entries that are not zero, if a file of the whole seed would waste space."""
        return None

    def to_json(self) -> Json:
        return {"kind": self.kind, "shape": list(self.shape), "dtype": self.dtype.name}

    @classmethod
    @abstractmethod
    def from_json(cls, data: Json) -> Self:
        """Raises a built-in error for anything that `to_json` cannot have given."""


@dataclass(frozen=True, eq=False)
class NumericSpace(Space):
    """Numbers between bounds."""

    ranks: ClassVar[range]  # how many axes an input may have
    dtypes: ClassVar[tuple[str, ...]] = ("uint8", "float32", "float64")

    low: Array  # these three broadcast against `shape`: one value, or one per column
    high: Array
    whole: Array  # True where only whole numbers are valid

    @property
    def is_plain(self) -> bool:
        """Whether every value is a number, and none a category or a gap."""
        return True

    @property
    def is_8bit(self) -> bool:
        return self.dtype == np.uint8

    @property
    def real(self) -> np.dtype[Any]:
        """The float type that holds every valid value exactly."""
        return np.promote_types(self.dtype, np.float32)

    def snap(self, values: Array) -> Array:
        """The nearest valid inputs: exactly what saving and loading them gives back."""
        if self.whole.all():
            values = np.rint(values)
        elif self.whole.any():
            values = np.where(self.whole, np.rint(values), values)
        return np.clip(values, self.low, self.high).astype(self.dtype)

    def blank(self) -> Array:
        return self.snap(np.zeros(self.shape))

    def probes(self, samples: Array) -> Array:
        """Distinct seeds, filled up with noisy copies: equal rows would hide a mixed-up batch."""
        count = _LARGE_PROBES if self.size > _LARGE_VALUES else _PROBES
        distinct: dict[bytes, Array] = {}
        for sample in samples:
            if len(distinct) < count - 1:
                distinct.setdefault(sample.tobytes(), sample)
        rows = list(distinct.values())
        low = np.where(np.isfinite(self.low), self.low, np.min(rows) - 1.0)
        high = np.where(np.isfinite(self.high), self.high, np.max(rows) + 1.0)
        random = np.random.default_rng(0)
        while len(rows) < count:
            noise = low + random.random(self.shape) * (high - low.astype(np.float64))
            replaced = random.random(self.shape) < len(rows) / 10
            rows.append(self.snap(np.where(replaced, noise, rows[0])))
        return np.stack(rows).astype(self.dtype)

    def to_json(self) -> Json:
        bounds = {key: getattr(self, key).tolist() for key in ("low", "high", "whole")}
        return super().to_json() | bounds | {"columns": list(self.columns)}

    @classmethod
    def from_json(cls, data: Json) -> Self:
        shape = tuple(data["shape"])
        if not (
            len(shape) in cls.ranks
            and all(type(side) is int and side > 0 for side in shape)
            and math.prod(shape) <= _MAX_VALUES
            and data["dtype"] in cls.dtypes
        ):
            raise ValueError("impossible shape or type")
        dtype = np.dtype(data["dtype"])
        with np.errstate(over="ignore"):
            real = np.promote_types(dtype, np.float32)
            low, high = np.array(data["low"], real), np.array(data["high"], real)
        whole, columns = np.array(data["whole"], bool), tuple(map(str, data["columns"]))
        if not (
            np.broadcast_shapes(low.shape, high.shape, whole.shape, shape) == shape
            and (np.isfinite(low) & np.isfinite(high) & (low <= high)).all()
            and len(columns) in (0, shape[0])
        ):
            raise ValueError("impossible bounds or columns")
        return cls(shape, dtype, low, high, whole, columns=columns)
