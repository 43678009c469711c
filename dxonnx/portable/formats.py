"""One input as a file. Loading gives back exactly what was saved, and refuses anything else."""

import io
import math
import warnings
from abc import ABC, abstractmethod
from functools import cached_property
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
        value = self._as_saved(path)
        if value is None:
            value = self._parsed(path)
        if not np.isfinite(value).all():
            raise ValueError("holds NaN or infinity")
        return value

    @cached_property
    def _header(self) -> bytes:
        content, descr = io.BytesIO(), np.lib.format.dtype_to_descr(self.dtype)
        fields = {"descr": descr, "fortran_order": False, "shape": self.shape}
        np.lib.format.write_array_header_1_0(content, fields)
        return content.getvalue()

    def _as_saved(self, path: Path) -> Array | None:
        """Parsing a header takes longer than running a small model, and ours are all the same."""
        size = len(self._header) + math.prod(self.shape) * self.dtype.itemsize
        if path.stat().st_size != size or not (content := path.read_bytes()).startswith(
            self._header
        ):
            return None
        return (
            np.frombuffer(content, self.dtype, offset=len(self._header)).reshape(self.shape).copy()
        )

    def _parsed(self, path: Path) -> Array:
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
        return np.array(mapped, self.dtype, order="C")
