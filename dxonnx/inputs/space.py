"""The space that seeds and findings live in, in the user's units."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_AXES = {"image": (3,), "table": (1,), "tensor": range(1, 32)}
_MAX_VALUES = 2**29  # in one input: 2 GiB as float32


@dataclass(frozen=True, eq=False)
class InputSpace:
    """What a valid input is. A batch of them has the shape `(n, *shape)`.

    - `image`: height x width x channels, with 1 (grey) or 3 (RGB) channels, or any number for
      arrays. 8-bit images are `uint8`; others are `float32`.
    - `table`: one row of `float64` columns, so that large whole numbers stay exact.
    - `tensor`: any other shape, as `float32`.
    """

    kind: Literal["image", "table", "tensor"]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    low: Array  # these three broadcast against `shape`: one value, or one per column
    high: Array
    whole: Array  # True where only whole numbers are valid
    columns: tuple[str, ...] = ()  # empty where a table has no header

    @classmethod
    def pixels(cls, height: int, width: int, channels: int) -> "InputSpace":
        """The space of 8-bit images of one size."""
        low, high = np.array(0, np.float32), np.array(255, np.float32)
        return cls(
            "image", (height, width, channels), np.dtype(np.uint8), low, high, np.array(True)
        )

    @property
    def is_8bit(self) -> bool:
        return self.dtype == np.uint8

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def real(self) -> np.dtype[Any]:
        """The float type that holds every valid value exactly, for arithmetic on inputs."""
        return np.promote_types(self.dtype, np.float32)

    def column_name(self, index: int) -> str:
        return self.columns[index] if self.columns else str(index)

    def snap(self, values: Array) -> Array:
        """The nearest valid inputs: exactly what saving and loading them gives back."""
        if self.whole.all():
            values = np.rint(values)
        elif self.whole.any():
            values = np.where(self.whole, np.rint(values), values)
        return np.clip(values, self.low, self.high).astype(self.dtype)

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "shape": list(self.shape),
            "dtype": self.dtype.name,
            "low": self.low.tolist(),
            "high": self.high.tolist(),
            "whole": self.whole.tolist(),
            "columns": list(self.columns),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "InputSpace":
        """Raises a built-in error for anything that `to_json` cannot have given."""
        kind, shape = data["kind"], tuple(data["shape"])
        if not (
            len(shape) in _AXES[kind]
            and all(type(side) is int and side > 0 for side in shape)
            and math.prod(shape) <= _MAX_VALUES
            and data["dtype"] in (("float64",) if kind == "table" else ("uint8", "float32"))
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
        return cls(kind, shape, dtype, low, high, whole, columns)
