"""Find the image files in a folder or a zip file, and open them by name."""

import contextlib
import io
import os
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from dxonnx.core.errors import SeedError
from dxonnx.io.arrays.stored import reading
from dxonnx.io.images.decode import UnreadableImage
from dxonnx.io.stray import is_stray

MAX_FILE_BYTES = 2**30
# HEIC cannot be decoded, but is listed so that such photos are reported rather than passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".heic", ".heif"}
)


class ImageFiles:
    """The images under `path`: a folder, a zip file or one image."""

    def __init__(self, path: Path, zipped: bool = False) -> None:
        self.path = path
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
                self.names = _images_among(path, self._members)
            else:
                self.names = _images_among(path, _walk(path)) if path.is_dir() else [path.name]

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
                raise UnreadableImage("not a regular file")
            with path.open("rb") as file:
                yield file
        except OSError as error:
            raise UnreadableImage(error.strerror or str(error)) from None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise UnreadableImage(f"cannot be unpacked: {error}") from None


def _check_size(size: int) -> None:
    if size == 0:
        raise UnreadableImage("the file is empty")
    if size > MAX_FILE_BYTES:
        raise UnreadableImage(f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB")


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


def _images_among(path: Path, names: Iterable[str]) -> list[str]:
    files = [name for name in names if not is_stray(name)]
    images = [name for name in files if PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES]
    if not images:
        hint = f". If the seeds are in a file such as {min(files)}, name that file" if files else ""
        raise SeedError(f"{path}: holds no image files{hint}")
    return sorted(images, key=lambda name: name.split("/"))
