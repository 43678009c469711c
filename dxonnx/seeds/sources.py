"""Open a source of seeds by what it holds."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from dxonnx.config import SeedsConfig
from dxonnx.errors import ConfigError, SeedError
from dxonnx.preprocessing.hint import SeedHint
from dxonnx.seeds.arrays.formats import (
    ZIP_MAGIC,
    Header,
    first_bytes,
    is_array,
    npz_headers,
    open_array,
    open_npz_array,
)
from dxonnx.seeds.arrays.named import NamedArraySeeds
from dxonnx.seeds.arrays.npz import column_keys, labels_key, seeds_key
from dxonnx.seeds.arrays.source import array_seeds
from dxonnx.seeds.arrays.sparse import SparseSeeds, is_sparse
from dxonnx.seeds.arrays.stored import StoredArray, reading, store_rows
from dxonnx.seeds.base import Seeds
from dxonnx.seeds.images.files import IMAGE_SUFFIXES, ImageFiles
from dxonnx.seeds.images.source import ImageSeeds
from dxonnx.seeds.labels.files import array_labels, read_labels
from dxonnx.seeds.tables.cells import is_missing
from dxonnx.seeds.tables.columns import assign_roles
from dxonnx.seeds.tables.containers import is_container, npz_sheet
from dxonnx.seeds.tables.features import wanted_names
from dxonnx.seeds.tables.source import sheet_seeds, table_seeds
from dxonnx.seeds.text.source import text_seeds
from dxonnx.types import Array

Reader = Callable[[Path, SeedsConfig, SeedHint], Seeds]

# By suffix, in lower case. Any other source is told by its content: arrays, images or a table.
SEED_READERS: dict[str, Reader] = {}

_NOT_IMAGE_ZIPS = {
    ".pt": "a PyTorch pickle, which is never loaded; save the array as .npy",
    ".pth": "a PyTorch pickle, which is never loaded; save the array as .npy",
}


def open_seeds(config: SeedsConfig, hint: SeedHint) -> Seeds:
    """The seeds and labels that `config` names. All but the pixels of image files is checked."""
    path = config.path
    if path is None:
        raise ConfigError("no seeds: give --seeds, or `path` under [seeds]")
    if wanted_names(hint):  # the width of one of a model's inputs then says nothing
        hint = replace(hint, counts=(None,))
    with reading(path):
        start = b"" if path.is_dir() else first_bytes(path)
        zipped = start.startswith(ZIP_MAGIC)
        if zipped and (what := _NOT_IMAGE_ZIPS.get(path.suffix.lower())):
            raise SeedError(f"{path}: is {what}")
        if start and (reader := SEED_READERS.get(path.suffix.lower())):
            seeds = reader(path, config, hint)
        elif texts := text_seeds(path, config, hint):
            seeds = texts
            config = config.model_copy(update={"header": None, "delimiter": None})
        elif is_container(path, start):
            seeds = table_seeds(path, config, hint)
            config = config.model_copy(update={"header": None, "delimiter": None})
        elif is_array(start):
            seeds = _from_array(open_array(path), config, hint)
        elif zipped and (headers := npz_headers(path)):
            seeds = _from_npz(path, headers, config, hint)
        elif zipped or not start or path.suffix.lower() in IMAGE_SUFFIXES:
            seeds = ImageSeeds(ImageFiles(path, zipped), config, hint)
        else:
            seeds = table_seeds(path, config, hint)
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
    for key in () if seeds.resizable else ("fit", "white_level", "background", "pages"):
        if getattr(config, key) is not None:
            seeds.notes.append(f"[seeds] {key} is for image files, so {path.name} ignores it.")
    return seeds


def _labels(path: Path, config: SeedsConfig, seeds: Seeds) -> Array:
    if isinstance(seeds, ImageSeeds) and seeds.later_pages:
        files, owners = seeds.whole_files()
        with contextlib.suppress(SeedError):  # then there must be a label for each page
            labels = read_labels(path, config, files)[owners]
            seeds.notes += [*files.notes, "Each page of a TIFF has the label of its file."]
            return labels
    return read_labels(path, config, seeds)


def _from_npz(path: Path, headers: dict[str, Header], config: SeedsConfig, hint: SeedHint) -> Seeds:
    if is_sparse(headers):
        if config.columns:
            raise ConfigError(f"{path}: [seeds] columns cannot choose from a sparse table")
        return SparseSeeds(path, headers, hint)
    named = [name for name in wanted_names(hint) if name in headers and config.key is None]
    if config.key is None and (columns := column_keys(headers, named)):
        return sheet_seeds(npz_sheet(path, columns), config, hint)
    if named:
        return _from_named_arrays(path, headers, config, hint)
    key = seeds_key(path, headers, config.key)
    labels = config.label_column if config.label_column in headers else None
    if labels:
        config = config.model_copy(update={"label_column": None})
    seeds = _from_array(open_npz_array(path, key), config, hint)
    labels = labels or labels_key(headers, key, len(seeds))
    if labels and seeds.labels is None and config.labels is None:
        seeds.labels = array_labels(open_npz_array(path, labels), len(seeds))
        seeds.labels_path = path
        seeds.notes.append(f"In {path.name}, {key!r} holds the seeds and {labels!r} the labels.")
    elif len(headers) > 1 and config.key is None:
        seeds.notes.append(f"In {path.name}, {key!r} holds the seeds.")
    return seeds


def _from_named_arrays(
    path: Path, headers: dict[str, Header], config: SeedsConfig, hint: SeedHint
) -> Seeds:
    names = {spec.name for _, inputs in hint.models for spec in inputs}
    main = next((entry.input for entry, _ in hint.models if entry.input), None)
    seeds = NamedArraySeeds(path, sorted(names & headers.keys()), main)
    others = {key: header for key, header in headers.items() if key not in names}
    labels = config.label_column or labels_key(others, "", len(seeds))
    if labels in others and config.labels is None:
        seeds.labels = array_labels(open_npz_array(path, labels), len(seeds))
        seeds.labels_path = path
        seeds.notes.append(f"In {path.name}, {labels!r} holds the labels.")
    return seeds


def _from_array(array: StoredArray, config: SeedsConfig, hint: SeedHint) -> Seeds:
    chooses = config.columns or config.id_column or (config.label_column and not config.labels)
    if len(array.shape) != 2 or array.dtype.kind not in "biuf" or not chooses:
        return array_seeds(array, config.layout, hint)
    roles = assign_roles(array.path, (), array.shape[1], (), config, hint)
    blocks = (block[:, roles.features] for _, block in array.blocks())
    seeds = array_seeds(store_rows(array.path, blocks, len(roles.features)), config.layout, hint)
    if roles.label is not None:
        seeds.labels = np.concatenate([block[:, [roles.label]] for _, block in array.blocks()])[
            :, 0
        ]
        seeds.labels_path = array.path
    if roles.id is not None:
        ids = (value for _, block in array.blocks() for value in block[:, roles.id].tolist())
        seeds.names = [str(value).removesuffix(".0") for value in ids]
    return seeds
