"""One input as a file. Loading gives back exactly what was saved, and refuses anything else."""

import io
import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

import numpy as np

from dxonnx.portable.arrays import Array, Json


class FileFormat(ABC):
    """It is made from a space as run.json holds it, because reproduce.py has no more than that."""

    suffix: ClassVar[str]

    def __init__(self, space: Json) -> None:
        self.shape, self.dtype = tuple(space["shape"]), np.dtype(space["dtype"])

    @abstractmethod
    def save(self, value: Array) -> bytes:
        """The content of the file."""

    @abstractmethod
    def load(self, path: Path) -> Array:
        """Raises OSError, or ValueError with the cause. The file may come from anyone."""


class Npy(FileFormat):
    suffix = ".npy"

    def save(self, value: Array) -> bytes:
        content = io.BytesIO()
        np.save(content, np.ascontiguousarray(value, self.dtype).reshape(self.shape), False)
        return content.getvalue()

    def load(self, path: Path) -> Array:
        path.stat()
        try:  # mapped, so that its form is checked before any value is read
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                mapped = np.lib.format.open_memmap(path, "r")
        except Exception:  # NumPy parses the header as Python, which can fail in many ways
            raise ValueError("not a NumPy array, or the file is cut off") from None
        if mapped.shape != self.shape or mapped.dtype.newbyteorder("=") != self.dtype:
            raise ValueError(
                f"holds {mapped.dtype} of shape {list(mapped.shape)}, "
                f"not {self.dtype} of shape {list(self.shape)}"
            )
        value = np.array(mapped, self.dtype, order="C")
        if not np.isfinite(value).all():
            raise ValueError("holds NaN or infinity")
        return value
