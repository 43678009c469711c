"""Seeds that are image files."""

import hashlib
import math
import os
from collections.abc import Iterator

import numpy as np

from dxonnx.errors import SeedError
from dxonnx.inputs.decode import MAX_PIXELS, UnreadableImage, decode_image, describe_image
from dxonnx.inputs.hint import SeedHint
from dxonnx.inputs.image_files import ImageFiles
from dxonnx.inputs.presets import Size
from dxonnx.inputs.seeds import SeedBatch, Seeds
from dxonnx.inputs.space import Array, InputSpace

_MAX_KEPT_PIXELS = 2**20
_FALLBACK_PIXELS = 2**18  # for large photos, when no model states a size


class ImageSeeds(Seeds):
    resizable = True

    def __init__(self, files: ImageFiles, size: Size | None, hint: SeedHint) -> None:
        first, mixed, grey = _survey(files)
        notes = []
        if size is None and not mixed and math.prod(first) <= _MAX_KEPT_PIXELS:
            size = first
        elif size is None:
            size = hint.size or _shrunk(first)
            cause = "differ in size" if mixed else f"are large ({first[0]}x{first[1]})"
            notes.append(
                f"The images {cause}, so each was centre-cropped and resized to "
                f"{size[0]}x{size[1]}; [seeds] size chooses another size."
            )
        if math.prod(size) > MAX_PIXELS:
            raise SeedError(f"{files.path}: a size of {size[0]}x{size[1]} is too large")
        space = InputSpace.pixels(*size, 1 if grey or hint.takes_grey(size) else 3)
        super().__init__(files.path, space, len(files.names))
        self.notes = notes
        self.names = [_printable(name) for name in files.names]
        self.labels = _folder_labels(self.names)
        self._files, self._interpolation = files, hint.interpolation

    def _read(self, start: int, stop: int) -> SeedBatch:
        values = np.empty((stop - start, *self.space.shape), np.uint8)
        indices: list[int] = []
        skipped = []
        for index in range(start, stop):
            try:
                with self._files.open(self._files.names[index]) as file:
                    values[len(indices)] = decode_image(file, self.space.shape, self._interpolation)
                indices.append(index)
            except UnreadableImage as cause:
                skipped.append((index, f"{self.name(index)}: {cause}"))
        return SeedBatch(np.array(indices, np.int64), values[: len(indices)], skipped)

    def _content(self) -> Iterator[bytes]:
        for name in self._files.names:
            try:
                with self._files.open(name) as file:
                    yield hashlib.sha256(file.read()).digest()
            except UnreadableImage:
                yield b"unreadable"


def _survey(files: ImageFiles) -> tuple[Size, bool, bool]:
    """The first image's size, whether any other's differs, and whether all are grey."""
    first, mixed, all_grey = None, False, True
    problem = ""
    for name in files.names:
        try:
            with files.open(name) as file:
                size, grey = describe_image(file)
        except UnreadableImage as cause:
            problem = problem or f"{_printable(name)}: {cause}"
            continue
        first = first or size
        mixed, all_grey = mixed or size != first, all_grey and grey
        if mixed and not all_grey:
            break
    if first is None:
        raise SeedError(f"{files.path}: no image can be read ({problem})")
    return first, mixed, all_grey


def _shrunk(size: Size) -> Size:
    scale = min(1, math.sqrt(_FALLBACK_PIXELS / math.prod(size)))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _printable(name: str) -> str:
    """A file name that is not valid Unicode could not be written to JSON or a terminal."""
    return os.fsencode(name).decode(errors="replace")


def _folder_labels(names: list[str]) -> Array | None:
    """The innermost folder names that vary, which suits both train/cat/ and cat/images/."""
    folders = [name.split("/")[:-1] for name in names]
    levels = [
        [parts[-depth] if len(parts) >= depth else "" for parts in folders]
        for depth in range(1, max(map(len, folders)) + 1)
    ]
    if not levels:
        return None
    return np.array(next((level for level in levels if len(set(level)) > 1), levels[0]))
