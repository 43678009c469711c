"""Open a source of seeds by what it holds."""

import contextlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import ConfigError, SeedError
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.image.source import ImageSeeds
from dxonnx.inputs.labels.files import read_labels
from dxonnx.inputs.registry import INPUTS
from dxonnx.inputs.table.features import wanted_names
from dxonnx.io.arrays.formats import ZIP_MAGIC, first_bytes, is_array, npz_headers
from dxonnx.io.arrays.stored import reading
from dxonnx.io.tables.cells import is_missing
from dxonnx.portable.arrays import Array

_IMAGE_FILE_KEYS = ("fit", "white_level", "background", "pages")


def open_seeds(config: SeedsConfig, hint: SeedHint) -> Seeds:
    """The seeds and labels that `config` names. All but the pixels of image files is checked."""
    path = config.path
    if path is None:
        raise ConfigError("no seeds: give --seeds, or `path` under [seeds]")
    if wanted_names(hint):  # the width of one of a model's inputs then says nothing
        hint = replace(hint, counts=(None,))
    hint = replace(hint, sample_rate=config.sample_rate)
    with reading(path):
        seeds = _open(path, config, hint)
        is_table = not seeds.are_files and path.is_file() and not _holds_arrays(path)
    if is_table:  # these keys then describe the seeds, and not the file of labels
        config = config.model_copy(update={"header": None, "delimiter": None})
    if config.labels:
        seeds.labels, seeds.labels_path = _labels(config.labels, config, seeds), config.labels
    elif config.label_column is not None and seeds.labels_path is None:
        raise SeedError(
            f"{path}: has no column {config.label_column!r}; name a file of labels with --labels"
        )
    if seeds.labels_path and all(map(is_missing, map(str, np.asarray(seeds.labels)))):
        seeds.notes.append(f"Every label in {seeds.labels_path.name} is empty, so none is used.")
        seeds.labels, seeds.labels_path = None, None
    if config.size and not seeds.resizable and config.size != seeds.space.shape[:2]:
        raise ConfigError(f"{path}: [seeds] size is for image files; set `resize` on each model")
    for key in () if seeds.resizable else _IMAGE_FILE_KEYS:
        if getattr(config, key) is not None:
            seeds.notes.append(f"[seeds] {key} is for image files, so {path.name} ignores it.")
    return seeds


def _open(path: Path, config: SeedsConfig, hint: SeedHint) -> Seeds:
    """The kinds are asked from the last to the first, so a new one may take any file or folder."""
    is_torch = path.suffix.lower() in (".pt", ".pth") and not path.is_dir()
    if is_torch and first_bytes(path).startswith(ZIP_MAGIC):
        raise SeedError(
            f"{path}: is a PyTorch pickle, which is never loaded; save the array as .npy"
        )
    for name in reversed([*INPUTS]):
        if (seeds := INPUTS[name].read(path, config, hint)) is not None:
            return seeds
    raise SeedError(f"{path}: is in no format that dxonnx reads")


def _holds_arrays(path: Path) -> bool:
    start = first_bytes(path)
    return is_array(start) or (start.startswith(ZIP_MAGIC) and bool(npz_headers(path)))


def _labels(path: Path, config: SeedsConfig, seeds: Seeds) -> Array:
    if isinstance(seeds, ImageSeeds) and seeds.later_pages:
        files, owners = seeds.whole_files()
        with contextlib.suppress(SeedError):  # then there must be a label for each page
            labels = read_labels(path, config, files)[owners]
            seeds.notes += [*files.notes, "Each page of a TIFF has the label of its file."]
            return labels
    return read_labels(path, config, seeds)
