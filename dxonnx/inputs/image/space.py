"""Images, as height x width x channels."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from dxonnx.core.space import NumericSpace
from dxonnx.portable.arrays import Json
from dxonnx.portable.formats import FileFormat, Npy
from dxonnx.portable.png_format import Png


@dataclass(frozen=True, eq=False)
class ImageSpace(NumericSpace):
    """Files have 1 (grey) or 3 (RGB) channels, and arrays any number. 8-bit images are `uint8`,
    and others are floats."""

    kind = "image"
    default_constraints = ("light", "occlusion", "blackout", "linf")
    ranks = range(3, 4)

    # The values that became white in the seeds' deep image files: of "integer" and "float" ones.
    white_levels: dict[str, float] = field(default_factory=dict, kw_only=True)

    @classmethod
    def pixels(cls, height: int, width: int, channels: int) -> Self:
        """The space of 8-bit images of one size."""
        low, high = np.array(0, np.float32), np.array(255, np.float32)
        return cls((height, width, channels), np.dtype(np.uint8), low, high, np.array(True))

    @property
    def file_format(self) -> type[FileFormat]:
        return Png if self.is_8bit and self.shape[2] in (1, 3) else Npy

    def to_json(self) -> Json:
        levels = {"white_levels": self.white_levels} if self.white_levels else {}
        return super().to_json() | levels

    @classmethod
    def from_json(cls, data: Json) -> Self:
        levels = dict(data.get("white_levels", {}))
        if not all(0 < level < math.inf for level in levels.values()):
            raise ValueError("impossible white level")
        return replace(super().from_json(data), white_levels=levels)
