"""List the files in a folder or a zip file, and open them by name."""

import contextlib
import hashlib
import io
import os
import weakref
import zipfile
import zlib
from collections.abc import Container, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from dxonnx.core.errors import SeedError
from dxonnx.io.arrays.formats import ZIP_MAGIC, first_bytes
from dxonnx.io.arrays.stored import reading
from dxonnx.io.stray import is_stray

MAX_FILE_BYTES = 2**30


class UnreadableFile(Exception):
    """`str()` is the cause."""


class SeedFiles:
    """The files under `path`: a folder, a zip file or one file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        zipped = not path.is_dir() and first_bytes(path).startswith(ZIP_MAGIC)
        self.is_one_file = not (zipped or path.is_dir())
        self._members: dict[str, zipfile.ZipInfo] = {}
        self._archive = None
        self._root = path if path.is_dir() else path.parent
        with reading(path):
            if zipped:
                self._archive = zipfile.ZipFile(path)
                weakref.finalize(self, self._archive.close)
                self._members = {
                    member.filename.replace("\\", "/").removeprefix("./"): member
                    for member in self._archive.infolist()
                    if not member.is_dir()
                }
            found = self._members if zipped else _walk(path) if path.is_dir() else [path.name]
            self.listed = [name for name in found if not is_stray(name)]

    def ending_in(self, suffixes: Container[str]) -> list[str]:
        """In the order of their paths."""
        names = (name for name in self.listed if PurePosixPath(name).suffix.lower() in suffixes)
        return sorted(names, key=lambda name: name.split("/"))

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        try:
            if self._archive:
                member = self._members[name]
                _check_size(member.file_size)
                # Seeking within a compressed member would unpack it again and again.
                with self._archive.open(member) as stream:
                    content = stream.read(member.file_size + 1)
                yield io.BytesIO(content)
                return
            path = self._root / name
            _check_size(path.stat().st_size)
            if not path.is_file():
                raise UnreadableFile("not a regular file")
            with path.open("rb") as file:
                yield file
        except OSError as error:
            raise UnreadableFile(error.strerror or str(error)) from None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise UnreadableFile(f"cannot be unpacked: {error}") from None

    def digests(self, names: Iterable[str]) -> Iterator[bytes]:
        for name in names:
            try:
                with self.open(name) as file:
                    yield hashlib.sha256(file.read()).digest()
            except UnreadableFile:
                yield b"unreadable"


def _check_size(size: int) -> None:
    if size == 0:
        raise UnreadableFile("the file is empty")
    if size > MAX_FILE_BYTES:
        raise UnreadableFile(f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB")


def _walk(root: Path) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise SeedError(f"{error.filename}: cannot be read: {error.strerror}")

    for folder, subfolders, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        above = {step.resolve() for step in (here, *here.parents)}  # a link to these is a loop
        subfolders[:] = [
            name
            for name in subfolders
            if not is_stray(name) and (here / name).resolve() not in above
        ]
        prefix = "" if here == root else f"{here.relative_to(root).as_posix()}/"
        yield from (prefix + name for name in files)
