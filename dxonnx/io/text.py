"""The text of a file: in the encoding of its byte-order mark, or else UTF-8 or a stated one."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import webencodings

from dxonnx.core.errors import SeedError
from dxonnx.io.arrays.formats import first_bytes, open_unpacked
from dxonnx.io.arrays.stored import check_unpacked, reading

_BLOCK_BYTES = 2**20
_ALLOWANCE = 2**28  # lower than for arrays, since text is so much slower to read
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_OTHER_FORMATS = {
    rb"PK[\3\5]|\xd0\xcf\x11\xe0": "a workbook or zip file; save the table as CSV",
    rb"PAR1\x15": "a Parquet file; save the table as CSV",
    rb"ARROW1\0": "an Arrow or Feather file; save the table as Parquet",
    rb"\x89HDF": "an HDF5 file; save the array as .npy",
    rb"\x80[\2-\5]": "a pickle, which is never loaded; save the array as .npy",
    rb"(?s).{257}ustar[\0 ][0 ][0\0]": "a tar file; unpack it and name the folder",
}
_SET_ENCODING = (
    'Save it as UTF-8, or name its encoding in the config, as in [seeds] encoding = "{}"'
)


def read_text(path: Path, encoding: str | None = None) -> str:
    return read_start(path, encoding, None)[0]


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    return split_lines(read_text(path, encoding))


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, it leaves form feeds and Unicode's separators in their lines."""
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")


def read_start(path: Path, encoding: str | None, lines: int | None) -> tuple[str, bool]:
    """More than so many whole lines, or all of them, and whether the file goes on."""
    text, is_partial = "", False
    blocks: list[str] = []
    for block in _blocks(path, encoding):
        blocks.append(block)
        if lines is not None and (lines := lines - block.count("\n")) < 0:
            text = "".join(blocks).rpartition("\n")[0]
            if is_partial := text.count('"') % 2 == 0:  # else it ends within a quoted cell
                break
    text = text if is_partial else "".join(blocks)
    if len(_CONTROL.findall(text[:512])) > 1 + len(text[:512]) // 50:
        raise SeedError(
            f"{path}: is neither UTF-8 text nor in a supported format (image, .npy, .npz, IDX). "
            + _SET_ENCODING.format("utf-16le")
        )
    if text.startswith("```") and text.rstrip().endswith("\n```"):  # copied with Markdown's fence
        text = text.rstrip()[text.index("\n") : -3]
    # Files that were joined keep their byte-order marks, and DOS ends a file with Ctrl-Z.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").rstrip("\x1a"), is_partial


def decode_cell(path: Path, cell: bytes, encoding: str | None) -> str:
    try:
        return str(webencodings.decode(cell, _known(encoding), "strict")[0])
    except UnicodeDecodeError as error:
        raise _undecodable(path, f"the cell {cell!r:.40}", encoding or error.encoding) from None


def _blocks(path: Path, encoding: str | None) -> Iterator[str]:
    start = first_bytes(path)
    for magic, what in _OTHER_FORMATS.items():
        if re.match(magic, start):
            raise SeedError(f"{path}: is {what}")
    decoder, line = webencodings.IncrementalDecoder(_known(encoding), "strict"), 1
    with reading(path), open_unpacked(path) as stream:
        try:
            while block := stream.read(_BLOCK_BYTES):
                if not isinstance(stream, io.BufferedReader):
                    check_unpacked(path, stream.tell(), _ALLOWANCE)
                yield (text := decoder.decode(block))
                line += text.count("\n")
            yield decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise _undecodable(path, f"line {line}", decoder.encoding.name) from None


def _known(encoding: str | None) -> str:
    if encoding and webencodings.lookup(encoding) is None:
        raise SeedError(
            f"[seeds] encoding: {encoding!r} is not a name of the WHATWG Encoding Standard, such "
            'as "windows-1252", "shift_jis", "gbk" or "utf-16le"'
        )
    return encoding or "utf-8"


def _undecodable(path: Path, place: str, encoding: str) -> SeedError:
    advice = _SET_ENCODING.format("windows-1252")
    return SeedError(f"{path}: {place} is not {encoding.upper()}. {advice}")
