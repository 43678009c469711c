"""Several named arrays as one NumPy archive."""

import io
import math
import zipfile
from pathlib import Path

import numpy as np

from dxonnx.portable.arrays import Array, Json
from dxonnx.portable.formats import FileFormat


class Npz(FileFormat):
    suffix = ".npz"

    def __init__(self, space: Json) -> None:
        super().__init__(space)
        self._parts = space["parts"]

    def save(self, value: Array) -> bytes:
        content, start = io.BytesIO(), 0
        with zipfile.ZipFile(content, "w") as archive:  # numpy.savez reserves some names
            for part in self._parts:
                stop = start + math.prod(part["shape"])
                with archive.open(zipfile.ZipInfo(f"{part['name']}.npy"), "w") as file:
                    np.save(file, value[start:stop].reshape(part["shape"]).astype(part["dtype"]))
                start = stop
        return content.getvalue()

    def load(self, path: Path) -> Array:
        content, values = io.BytesIO(path.read_bytes()), []
        for part in self._parts:
            name, shape, dtype = part["name"], tuple(part["shape"]), np.dtype(part["dtype"])
            try:  # the form is checked before any value is read
                with zipfile.ZipFile(content) as archive, archive.open(f"{name}.npy") as file:
                    np.lib.format.read_magic(file)
                    if np.lib.format.read_array_header_1_0(file) != (shape, False, dtype):
                        raise ValueError
                    count = math.prod(shape)
                    values.append(np.frombuffer(file.read(count * dtype.itemsize), dtype, count))
            except Exception:  # NumPy parses the header as Python, which can fail in many ways
                raise ValueError(f"has no {name!r} of {dtype} and shape {list(shape)}") from None
        value = np.concatenate(values, dtype=self.dtype)
        if not np.isfinite(value).all():
            raise ValueError("holds NaN or infinity")
        return value
