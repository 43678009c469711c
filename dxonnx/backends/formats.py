"""Recognises the files that get mistaken for a model, by their first bytes."""

import stat
from collections.abc import Callable
from pathlib import Path

from dxonnx.core.errors import ModelError

HEAD_BYTES = 1024
_EXPORT = "convert it with `dxonnx export`"
_LFS = b"version https://git-lfs"

_SIGNATURES = {
    _LFS: "a Git LFS pointer; fetch the real file with `git lfs pull`",
    b"/annex/objects": "a git-annex pointer; fetch the real file with `git annex get`",
    b"\x89HDF": f"a Keras HDF5 file; {_EXPORT}",
    b"\x80\x02": f"a pickle, such as a PyTorch checkpoint; {_EXPORT}",
    b"\x80\x03": f"a pickle, such as a PyTorch checkpoint; {_EXPORT}",
    b"\x80\x04": "a pickle, such as a scikit-learn model; export it to ONNX first",
    b"\x80\x05": "a pickle, such as a scikit-learn model; export it to ONNX first",
    b"\x12\x01\x00\x00\x00\x00\x00\x00": f"an MXNet parameter file; {_EXPORT}",
    b"\x1f\x8b": "a gzip archive; unpack it first",
    b"\xfd7zXZ": "an xz archive; unpack it first",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive; unpack it first",
    b"BZh": "a bzip2 archive; unpack it first",
    b"7z\xbc\xaf": "a 7-Zip archive; unpack it first",
    b"GGUF": "a GGUF file",
    b"\x93NUMPY": "a NumPy array",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"%PDF": "a PDF document",
}


def is_lfs_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_LFS)) == _LFS


def other_format(head: bytes) -> str | None:
    """What a file that starts with these bytes is, with what to do about it, if we can tell."""
    for signature, description in _SIGNATURES.items():
        if head.startswith(signature):
            return description
    if head.startswith(b"PK\x03\x04"):
        return _zip_format(head)
    if head[4:8] == b"TFL3":
        return "a TensorFlow Lite file; let its name end in .tflite"
    if head[257:262] == b"ustar":
        return "a tar archive; unpack it first"
    if head[8:10] == b'{"' and b'"dtype"' in head:
        return f"a safetensors file, which holds weights but no graph; {_EXPORT}"
    if head.startswith(b"\x08\x01\x12") and b"serve" in head:
        return f"part of a TensorFlow SavedModel; pass its folder and {_EXPORT}"
    if head.startswith(b"\n") and b"Placeholder" in head:
        return "a frozen TensorFlow graph; convert it with tf2onnx"
    return _text_format(head.removeprefix(b"\xef\xbb\xbf").lstrip().lower())


def _zip_format(head: bytes) -> str:
    if b".pkl" in head or b"/data/" in head or b"archive_format" in head:
        return f"a PyTorch archive (zip); {_EXPORT}"
    if b"keras_version" in head or b"metadata.json" in head:
        return f"a Keras archive (zip); {_EXPORT}"
    return f"a zip archive; unpack it or, if it is a PyTorch or Keras model, {_EXPORT}"


def _text_format(text: bytes) -> str | None:
    if text.startswith((b"<!doctype html", b"<html")):
        return "an HTML page, so the download probably saved the web page and not the model"
    if text.startswith(b"<?xml"):
        return "an XML file"
    if text.startswith(b"{"):
        return f"an MXNet symbol file; {_EXPORT}" if b'"nodes"' in text else "a JSON file"
    if text and all(byte >= 32 or byte in b"\t\r\n" for byte in text) and text.isascii():
        return "a text file"
    return None


def check_file(path: Path, kind: str, fits: Callable[[bytes], bool]) -> None:
    """Raises a ModelError that says what the file is, unless its first bytes `fit` this kind."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ModelError(f"{path}: is not a regular file.")
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except FileNotFoundError:
        raise ModelError(f"{path}: no such file.") from None
    except OSError as error:
        raise ModelError(f"{path}: cannot be read: {error.strerror}.") from None
    if not head:
        raise ModelError(f"{path}: the file is empty.")
    if not fits(head):
        cause = f": it is {other}" if (other := other_format(head)) else ", or is damaged"
        raise ModelError(f"{path}: is not {kind}{cause}.")
