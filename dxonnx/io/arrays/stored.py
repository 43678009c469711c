"""Arrays that stay on disk and are read a few rows at a time."""

import contextlib
import lzma
import math
import shutil
import sys
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.portable.arrays import Array

BLOCK_BYTES = 2**22
MAX_RATIO = 200


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the ways in which reading or unpacking `path` can fail into one message."""
    try:
        yield
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        raise SeedError(f"{path}: cannot be unpacked; it is cut off or damaged ({error})") from None
    except OSError as error:
        raise SeedError(f"{path}: cannot be read: {error.strerror or error}") from None


def check_unpacked(path: Path, size: int, allowance: int = 2 * 2**30) -> None:
    """Refuse to unpack `size` bytes from a decompression bomb, or with no room on the disk.

    Up to `allowance` bytes, any ratio of compression is accepted.
    """
    folder = tempfile.gettempdir()
    if size > max(allowance, MAX_RATIO * path.stat().st_size):
        raise SeedError(
            f"{path}: unpacks to {size / 2**20:,.0f} MiB or more, past the limit of {MAX_RATIO} "
            "times its own size; if that is intended, save it uncompressed"
        )
    if size > shutil.disk_usage(folder).free:
        raise SeedError(
            f"{path}: unpacks to {size / 2**20:,.0f} MiB, more than is free in {folder}; "
            "set TMPDIR to a larger disk"
        )


class StoredArray:
    """A C-ordered array in an open file, which it owns. Slices come in native byte order.

    It reads rather than maps, since mapped pages would count towards the process's memory.
    """

    def __init__(
        self, path: Path, file: IO[bytes], offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self.path = path  # for messages; `file` may be an unpacked copy
        self.shape = shape
        self.dtype = dtype.newbyteorder("=")
        self._file, self._offset, self._stored_dtype = file, offset, dtype
        self._lock = threading.Lock()
        weakref.finalize(self, file.close)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        values = np.empty((max(stop - start, 0), *self.shape[1:]), self._stored_dtype)
        with self._lock, reading(self.path):
            self._file.seek(self._offset + start * self.row_bytes)
            got = self._file.readinto(values.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
        if got != values.nbytes:
            raise SeedError(f"{self.path}: the file became shorter while it was in use")
        values = values.astype(self.dtype, copy=False)
        if self.dtype.kind == "U" and (values.view(np.uint32) > sys.maxunicode).any():
            raise SeedError(f"{self.path}: holds text that is not Unicode; the file is damaged")
        return values

    def blocks(self) -> Iterator[tuple[int, Array]]:
        """Every row, in blocks of bounded size, each with the index of its first row."""
        step = max(1, BLOCK_BYTES // 8 // max(1, math.prod(self.shape[1:])))
        for start in range(0, len(self), step):
            yield start, self[start : start + step]


def _spool() -> IO[bytes]:
    """A temporary file with no name, which therefore outlives no crash."""
    return tempfile.TemporaryFile(prefix="dxonnx-")


def unpack(
    path: Path, stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> StoredArray:
    """The array that comes next in `stream`, copied to a temporary file."""
    left = math.prod(shape) * dtype.itemsize
    check_unpacked(path, left)
    file = _spool()
    array = StoredArray(path, file, 0, shape, dtype)
    while left:
        block = stream.read(min(left, BLOCK_BYTES))
        if not block:
            raise SeedError(f"{path}: the file is cut off: {left:,} bytes of its array are missing")
        file.write(block)
        left -= len(block)
    stream.read(1)  # reaching the end makes gzip and zip check their checksums
    return array


def from_fortran(backwards: StoredArray) -> StoredArray:
    """The transpose of `backwards`, which is how a Fortran-ordered array lies in its file."""
    shape = backwards.shape[::-1]
    count, width = shape[0], math.prod(shape[1:])
    check_unpacked(backwards.path, count * width * backwards.dtype.itemsize)
    file = _spool()
    array = StoredArray(backwards.path, file, 0, shape, backwards.dtype)
    backwards.shape = (width, count)
    step = max(1, 16 * BLOCK_BYTES // array.row_bytes)
    for start in range(0, count, step):
        tile = np.empty((width, min(step, count - start)), array.dtype)
        for first, block in backwards.blocks():
            tile[first : first + len(block)] = block[:, start : start + step]
        file.write(tile.reshape(*shape[:0:-1], -1).T.tobytes())
    return array


def store_rows(path: Path, blocks: Iterable[Array], width: int) -> StoredArray:
    """Blocks of rows, gathered as float64 in a temporary file."""
    file = _spool()
    array = StoredArray(path, file, 0, (0, width), np.dtype(np.float64))
    with reading(path):
        for block in blocks:
            file.write(block.astype(np.float64, copy=False).tobytes())
            array.shape = (len(array) + block.size // width, width)
    return array
