"""The lines of a text file, whatever its encoding, line ends and compression."""

import codecs
import io
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from dxonnx.core.errors import SeedError
from dxonnx.io.arrays.formats import first_bytes, open_unpacked
from dxonnx.io.arrays.stored import BLOCK_BYTES, check_unpacked, reading

MAX_LINE = 2**26
_ALLOWANCE = 2**28  # lower than for arrays, since text is so much slower to read
_OTHER_FORMATS = {
    b"PK": "a workbook or zip file; save the table as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the table as CSV",
    b"PAR1": "a Parquet file; save the table as CSV",
    b"ARROW1": "an Arrow or Feather file; save the table as Parquet",
    b"\x89HDF": "an HDF5 file; save the array as .npy",
    b"\x80": "a pickle, which is never loaded; save the array as .npy",
}


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("dxonnx-windows-1252", _as_windows_1252)


class TextFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._encoding = _encoding(path, first_bytes(path))
        with reading(path), open_unpacked(path) as stream:
            size = 0
            while not isinstance(stream, io.BufferedReader) and (block := stream.read(BLOCK_BYTES)):
                size += len(block)
                check_unpacked(path, size, _ALLOWANCE)

    def lines(self) -> Iterator[str]:
        return (unicodedata.normalize("NFC", line.replace("\0", "")) for line in self._lines(None))

    def exact_lines(self) -> Iterator[str]:
        """As they are written, with their own line ends."""
        return self._lines("")

    def _lines(self, newline: str | None) -> Iterator[str]:
        with (
            reading(self.path),
            io.TextIOWrapper(
                open_unpacked(self.path), self._encoding, "dxonnx-windows-1252", newline
            ) as text,
        ):
            while line := text.readline(MAX_LINE):
                if len(line) == MAX_LINE:
                    raise SeedError(f"{self.path}: has a line of over {MAX_LINE:,} characters")
                # Files that were joined keep their byte order marks; DOS ends files with Ctrl-Z.
                yield line.lstrip("\ufeff").rstrip("\x1a")


def _encoding(path: Path, start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for encoding, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        if start[high::2].count(0) > 0.4 * len(start) and 0 not in start[low::2]:
            return encoding
    if start[257:262] == b"ustar":
        raise SeedError(f"{path}: is a tar file; unpack it and name the folder")
    controls = sum(byte < 9 or 13 < byte < 26 for byte in start)
    for magic, what in _OTHER_FORMATS.items():
        if controls and start.startswith(magic):
            raise SeedError(f"{path}: is {what}")
    if controls <= 1 + len(start) // 50:
        return "utf-8"
    raise SeedError(f"{path}: is neither text nor in a supported format (image, .npy, .npz, IDX)")
