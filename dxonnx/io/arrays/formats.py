"""The .npy, .npz and IDX formats, plain or compressed. Nothing is ever unpickled."""

import bz2
import gzip
import io
import lzma
import math
import struct
import tokenize
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.io.arrays.stored import StoredArray, from_fortran, reading, unpack
from dxonnx.io.stray import is_stray

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = (b"PK\3\4", b"PK\5\6")
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran: bool = False

    @property
    def is_readable(self) -> bool:
        """Whether it holds real numbers or text."""
        return self.dtype.kind in "biufUS" and self.dtype.itemsize > 0


def open_unpacked(path: Path) -> IO[bytes]:
    """The content of a file that may be compressed, whatever its name says."""
    with path.open("rb") as file:
        start = file.read(10)
    if start.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.open(path))
    if start.startswith(b"BZh") and start.endswith(b"1AY&SY"):
        return bz2.open(path)
    if start.startswith(b"\xfd7zXZ\0"):
        return lzma.open(path)
    if start.startswith(ZIP_MAGIC):
        with zipfile.ZipFile(path) as archive:
            files = [m for m in archive.infolist() if not m.is_dir() and not is_stray(m.filename)]
            if any(member.flag_bits & 1 for member in files):
                raise SeedError(f"{path}: the zip file needs a password; unpack it first")
            if len(files) == 1 and files[0].filename.lower().endswith((".csv", ".tsv", ".txt")):
                return archive.open(files[0])
    return path.open("rb")


def first_bytes(path: Path) -> bytes:
    """Enough of a file's content to tell its format."""
    with reading(path):
        if path.exists() and not path.is_file():
            raise SeedError(f"{path}: not a regular file")
        with open_unpacked(path) as stream:
            start = stream.read(512)
    if not isinstance(stream, io.BufferedReader) and start.startswith((*ZIP_MAGIC, b"PAR1\x15")):
        raise SeedError(f"{path}: is a zip or Parquet file that was packed again; unpack it first")
    if not start:
        raise SeedError(f"{path}: the file is empty")
    return start


def is_array(start: bytes) -> bool:
    is_idx = len(start) > 3 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and start[3] > 0
    return is_idx or start.startswith(NPY_MAGIC)


def open_array(path: Path) -> StoredArray:
    """The array in a .npy or IDX file."""
    with reading(path), open_unpacked(path) as stream:
        header = _checked(f"{path}:", read_header(path, stream))
        if not isinstance(stream, io.BufferedReader):
            return _in_rows(unpack(path, stream, _stored_shape(header), header.dtype), header)
        offset = stream.tell()
        missing = offset + math.prod(header.shape) * header.dtype.itemsize - path.stat().st_size
        if missing > 0:
            raise SeedError(
                f"{path}: the file is cut off: {missing:,} bytes of its array are missing"
            )
        array = StoredArray(path, path.open("rb"), offset, _stored_shape(header), header.dtype)
        return _in_rows(array, header)


def npz_headers(path: Path) -> dict[str, Header]:
    """The arrays in a zip file by key; empty for a zip file of something else."""
    with reading(path), zipfile.ZipFile(path) as archive:
        headers = {}
        for member in archive.infolist():
            if member.filename.endswith(".npy") and "/" not in member.filename:
                with archive.open(member) as stream:
                    headers[member.filename.removesuffix(".npy")] = read_header(path, stream)
        return headers


def open_npz_array(path: Path, key: str) -> StoredArray:
    with reading(path), zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as stream:
        header = _checked(f"{path}: the array {key!r}", read_header(path, stream))
        return _in_rows(unpack(path, stream, _stored_shape(header), header.dtype), header)


def read_header(path: Path, stream: IO[bytes]) -> Header:
    try:
        start = stream.read(4)
        if start[:2] == b"\0\0":
            shape = struct.unpack(f">{start[3]}I", stream.read(4 * start[3]))
            return Header(shape, np.dtype(_IDX_TYPES[start[2]]))
        start += stream.read(4)
        if start.startswith(NPY_MAGIC):
            npy = np.lib.format
            read = npy.read_array_header_1_0 if start[6] == 1 else npy.read_array_header_2_0
            with warnings.catch_warnings(action="ignore"):  # about headers written by Python 2
                shape, fortran, dtype = read(stream)
            if min(shape, default=0) >= 0:
                return Header(shape, dtype, fortran)
    except (ValueError, LookupError, TypeError, SyntaxError, struct.error, tokenize.TokenError):
        pass
    raise SeedError(f"{path}: the array's header is cut off or damaged")


def _checked(subject: str, header: Header) -> Header:
    if header.dtype.hasobject:
        raise SeedError(
            f"{subject} holds pickled Python objects, which are never loaded; save numbers with "
            "numpy.stack(items), and text with array.astype(str)"
        )
    if not header.is_readable:
        raise SeedError(f"{subject} holds values of type {header.dtype}; save plain real numbers")
    return header


def _stored_shape(header: Header) -> tuple[int, ...]:
    return (header.shape[::-1] if header.fortran else header.shape) or (1,)


def _in_rows(array: StoredArray, header: Header) -> StoredArray:
    return from_fortran(array) if header.fortran and all(header.shape) else array
