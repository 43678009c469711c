"""The seeds and labels in a file of one array, or in an .npz file of several."""

from pathlib import Path

import numpy as np

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import ConfigError, SeedError
from dxonnx.inputs.arrays.source import NamedArraySeeds
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.labels.files import array_labels
from dxonnx.inputs.table.features import wanted_names
from dxonnx.inputs.table.roles import assign_roles
from dxonnx.inputs.table.source import sheet_seeds
from dxonnx.inputs.table.sparse import SparseSeeds, is_sparse
from dxonnx.inputs.tensor.source import array_seeds
from dxonnx.io.arrays.formats import Header, npz_headers, open_npz_array
from dxonnx.io.arrays.npz import column_keys, labels_key, seeds_key
from dxonnx.io.arrays.stored import StoredArray, store_rows
from dxonnx.io.tables.read import npz_table
from dxonnx.portable.arrays import Array


def from_array(array: StoredArray, config: SeedsConfig, hint: SeedHint) -> Seeds:
    """The config may pick the features, the labels and the ids among a matrix's columns."""
    chooses = config.columns or config.id_column or (config.label_column and not config.labels)
    if len(array.shape) != 2 or array.dtype.kind not in "biuf" or not chooses:
        return array_seeds(array, config.layout, hint)
    roles = assign_roles(array.path, (), array.shape[1], (), config, hint)
    blocks = (block[:, roles.features] for _, block in array.blocks())
    seeds = array_seeds(store_rows(array.path, blocks, len(roles.features)), config.layout, hint)
    if roles.label is not None:
        seeds.labels, seeds.labels_path = _column(array, roles.label), array.path
    if roles.id is not None:
        seeds.names = [str(id_).removesuffix(".0") for id_ in _column(array, roles.id).tolist()]
    return seeds


def from_npz(path: Path, headers: dict[str, Header], config: SeedsConfig, hint: SeedHint) -> Seeds:
    """It holds a sparse table, a table's columns, an array per input, or one array of seeds."""
    if is_sparse(headers):
        if config.columns:
            raise ConfigError(f"{path}: [seeds] columns cannot choose from a sparse table")
        return SparseSeeds(path, headers, hint)
    named = [name for name in wanted_names(hint) if name in headers and config.key is None]
    if config.key is None and not named:  # a state needs no array, but may be given one
        given = [[spec for spec in specs if spec.name in headers] for _, specs in hint.models]
        named = [spec.name for specs in given if len(specs) > 1 for spec in specs]
    if config.key is None and (columns := column_keys(headers, named)):
        return sheet_seeds(npz_table(path, columns, config.encoding), config, hint)
    if named:
        return _from_named_arrays(path, headers, config, hint)
    key = seeds_key(path, headers, config.key)
    asked = config.label_column if config.label_column in headers else None
    if asked:
        config = config.model_copy(update={"label_column": None})
    seeds = from_array(open_npz_array(path, key), config, hint)
    labels = asked or labels_key(headers, key, len(seeds))
    if labels and config.labels is None and _add_labels(seeds, labels, bool(asked)):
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
    asked = config.label_column
    labels = asked or labels_key(others, "", len(seeds))
    if labels in others and config.labels is None and _add_labels(seeds, labels, bool(asked)):
        seeds.notes.append(f"In {path.name}, {labels!r} holds the labels.")
    return seeds


def _add_labels(seeds: Seeds, key: str, is_asked: bool) -> bool:
    """Labels can change a verdict, so only a target such as a mask, which is none, is left out."""
    if seeds.labels is not None:
        return False
    try:
        seeds.labels = array_labels(open_npz_array(seeds.path, key), len(seeds))
    except SeedError as error:
        if is_asked:
            raise
        cause = str(error).removeprefix(f"{seeds.path}: ")
        if sum(side > 1 for side in npz_headers(seeds.path)[key].shape[1:]) < 2:
            raise SeedError(
                f"{seeds.path}: {key!r} cannot be used as the labels: {cause.rstrip('.')}. Mend "
                "that array, save the file without it, or give --labels"
            ) from None
        seeds.notes.append(f"In {seeds.path.name}, {key!r} is not used as the labels: {cause}.")
        return False
    seeds.labels_path = seeds.path
    return True


def _column(array: StoredArray, at: int) -> Array:
    return np.concatenate([block[:, at].copy() for _, block in array.blocks()])
