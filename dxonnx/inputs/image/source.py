"""Seeds that are image files."""

import copy
import json
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from dxonnx.core.config import Fit, SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.core.geometry import letterbox
from dxonnx.core.presets import Size
from dxonnx.inputs.base.file_names import folder_labels, printable
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.io.files import SeedFiles, UnreadableFile
from dxonnx.io.images.decode import MAX_PIXELS, Page, Pictures, Rendering
from dxonnx.io.images.files import image_names
from dxonnx.io.images.rendering import Entry, choose_background, choose_levels, visit
from dxonnx.portable.arrays import Array

_MAX_KEPT_PIXELS = 2**20
_FALLBACK_PIXELS = 2**18  # for large photos, when no model states a size


class ImageSeeds(Seeds):
    resizable = are_files = True

    def __init__(self, path: Path, config: SeedsConfig, hint: SeedHint) -> None:
        self._files = files = SeedFiles(path)
        self._file_names = image_names(files)
        found = _survey(files, self._file_names)
        entries = [e for e in found if config.pages != "first" or not _page_number(e)]
        pages = [page for _, page in entries if isinstance(page, Page)]
        if not pages:
            name, cause = entries[0]
            raise SeedError(f"{path}: no image can be read ({printable(name)}: {cause})")
        size, fit, size_note = _choose_size(path, pages, config, hint)
        grey = all(page.grey for page in pages) or hint.takes_grey(size)
        of_seeds = hint.like.white_levels if isinstance(hint.like, ImageSpace) else {}
        levels = choose_levels(files, entries, config.white_level, of_seeds)
        space = replace(ImageSpace.pixels(*size, 1 if grey else 3), white_levels=levels.chosen)
        super().__init__(path, space, len(entries))
        background, alpha_note = choose_background(files, entries, config.background)
        self.later_pages = sum(map(bool, map(_page_number, entries)))
        self.notes = [note for note in (size_note, levels.note, alpha_note) if note]
        if self.later_pages and config.pages is None:
            self.notes.append(
                f"Each page of a TIFF is a seed, which adds {self.later_pages}; "
                '[seeds] pages = "first" leaves them out.'
            )
        self.names = [printable(name) for name, _ in entries]
        self.labels = folder_labels(self.names)
        self._entries = entries
        self._rendering = Rendering(
            hint.interpolation,
            fit or "crop",
            background,
            levels.integer_white,
            levels.float_white,
            hint.inner_crop,
        )
        self.fit = fit  # `None` if every image already has the aspect of the seeds
        # A source that needs none of these has the fingerprint of its files alone.
        self._decisions = {
            "fit": fit in ("stretch", "pad") and fit,
            "white": levels.differs_by_file and (levels.integer_white, levels.float_white),
            "background": background != "none" and background,
        }

    def name(self, index: int) -> str | None:
        number = _page_number(self._entries[index])
        return f"{super().name(index)} (page {number + 1})" if number else super().name(index)

    def page(self, index: int) -> Page | None:
        """What a seed's file says of it, unless that cannot be read."""
        _, page = self._entries[index]
        return page if isinstance(page, Page) else None

    def whole_files(self) -> tuple[Seeds, Array]:
        """The first page of each file, and which of those each seed belongs to."""
        is_first = np.array([not _page_number(entry) for entry in self._entries])
        files = copy.copy(self)
        files._entries = [entry for entry in self._entries if not _page_number(entry)]
        files.names = [printable(name) for name, _ in files._entries]
        files._count, files.notes = len(files.names), []
        return files, is_first.cumsum() - 1

    def _read(self, start: int, stop: int) -> SeedBatch:
        def decode(pictures: Pictures, page: Page) -> Array:
            return pictures.decode(page, self.space.shape, self._rendering)

        values = np.empty((stop - start, *self.space.shape), np.uint8)
        indices: list[int] = []
        skipped = []
        for index, found in enumerate(visit(self._files, self._entries[start:stop], decode), start):
            if isinstance(found, UnreadableFile):
                skipped.append((index, f"{self.name(index)}: {found}"))
            else:
                values[len(indices)] = found
                indices.append(index)
        return SeedBatch(np.array(indices, np.int64), values[: len(indices)], skipped)

    def _content(self) -> Iterator[bytes]:
        if any(self._decisions.values()):
            yield json.dumps(self._decisions).encode()
        yield from self._files.digests(self._file_names)


def _survey(files: SeedFiles, names: list[str]) -> list[Entry]:
    entries: list[Entry] = []
    for name in names:
        try:
            with files.open(name) as file:
                entries += [(name, page) for page in Pictures(file).pages()]
        except UnreadableFile as cause:
            entries.append((name, UnreadableFile(str(cause))))  # without the frames it holds
    return entries


def _page_number(entry: Entry) -> int:
    return entry[1].number if isinstance(entry[1], Page) else 0


def _choose_size(
    path: Path, pages: list[Page], config: SeedsConfig, hint: SeedHint
) -> tuple[Size, Fit | None, str | None]:
    """The seeds' size, how images of another aspect get it if there are any, and a note."""
    first, sizes = pages[0].size, {page.size for page in pages}
    kept = len(sizes) == 1 and math.prod(first) <= _MAX_KEPT_PIXELS
    size = config.size or (first if kept else hint.size or _shrunk(first))
    if math.prod(size) > MAX_PIXELS:
        raise SeedError(f"{path}: a size of {size[0]}x{size[1]} is too large")
    fit = None
    if any(height * size[1] != width * size[0] for height, width in sizes):
        whole: Fit = "pad" if hint.fits == {"pad"} else "stretch"
        fit = config.fit or (whole if hint.fits and "crop" not in hint.fits else "crop")
    if fit == "pad" and len(sizes) == 1 and not config.size:  # each model adds its own border
        size = letterbox(first, size, is_centred=True)[0]
    decided = [] if config.size or kept else ["size"]
    decided += ["fit"] if fit and not config.fit else []
    if not decided:
        return size, fit, None
    cause = "differ in size" if len(sizes) > 1 else f"are {first[0]}x{first[1]}"
    how = {"crop": "centre-cropped and resized", "stretch": "stretched", "pad": "letterboxed"}.get(
        fit or "", "resized"
    )
    note = f"The images {cause}, so each was {how} to {size[0]}x{size[1]}"
    if "fit" in decided and len(hint.fits) > 1 and fit == "crop":
        note += ", even for the models that would stretch it, since all get the same seed"
    return size, fit, f"{note}; set {' or '.join(decided)} under [seeds] to choose otherwise."


def _shrunk(size: Size) -> Size:
    scale = min(1, math.sqrt(_FALLBACK_PIXELS / math.prod(size)))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
