"""Read a file of labels, and line it up with the seeds."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.core.layout import show_shape
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.labels.coco import read_coco
from dxonnx.inputs.labels.keys import NOBODY, SEED_SUFFIXES, SEVERAL, numbers_in, owners_of
from dxonnx.inputs.labels.sets import from_flags
from dxonnx.inputs.table.roles import find_column
from dxonnx.io.arrays import formats
from dxonnx.io.arrays.npz import labels_key
from dxonnx.io.arrays.stored import StoredArray
from dxonnx.io.tables.cells import is_missing, is_value
from dxonnx.io.tables.names import LABEL_NAMES, fold, is_id_name
from dxonnx.io.tables.parquet import is_parquet
from dxonnx.io.tables.read import read_table
from dxonnx.io.tables.table import Table
from dxonnx.io.text import decode_cell, read_lines, read_text
from dxonnx.portable.arrays import Array

_IMAGE = rf"(?i)([^,;|\t]+?(?:{'|'.join(map(re.escape, SEED_SUFFIXES))}))"
_FILE_AND_LABEL = re.compile(rf"{_IMAGE} +([^,;|\s].*)")
_ROW_NUMBERS = ("", "unnamed:_0", "#", "index", "row")  # headings that claim no more than an order
_KEY_COLUMNS = 8  # the first so many may name the seeds


def read_labels(path: Path, config: SeedsConfig, seeds: Seeds) -> Array:
    """One label per seed. `config` says how to read `path`. May add to `seeds.notes`."""
    start, column = formats.first_bytes(path), config.label_column
    is_zip = start.startswith(formats.ZIP_MAGIC)
    if path.suffix.lower() == ".json":
        return _from_json(path, config, seeds)
    if formats.is_array(start):
        return _in_order(path, array_labels(formats.open_array(path), len(seeds), column), seeds)
    if is_zip and (headers := formats.npz_headers(path)):
        key = column or labels_key(headers, config.key or "", len(seeds))
        key = key or (next(iter(headers)) if len(headers) == 1 else None)
        if key is None or key not in headers:
            raise SeedError(f"{path}: choose one of {', '.join(headers)} with --label-column")
        return _in_order(path, array_labels(formats.open_npz_array(path, key), len(seeds)), seeds)
    if seeds.are_files and column is None and not (is_zip or is_parquet(start)):
        lines = list(filter(None, map(str.strip, read_lines(path, config.encoding))))
        pairs = [match for line in lines if (match := _FILE_AND_LABEL.fullmatch(line))]
        # Either may hold spaces, so these are no table. Several numbers are columns, though.
        is_wide = any(" " in each[2] and all(map(is_value, each[2].split())) for each in pairs)
        if pairs and not is_wide and [each[0] for each in pairs] in (lines, lines[1:]):
            return _by_key(path, [p[1] for p in pairs], [p[2] for p in pairs], seeds)
    table = read_table(path, config.model_copy(update={"key": None}))
    is_short = table.width == 1 and table.header and len(table) < len(seeds)
    if is_short and config.header is None and not any(map(is_value, table.words(0))):
        whole = read_table(path, config.model_copy(update={"key": None, "header": False}))
        table = whole if len(whole) == len(seeds) else table  # a first label such as "name"
    labels = _from_table(table, column, seeds)
    seeds.notes += table.notes
    return labels


def array_labels(array: StoredArray, count: int, column: str | None = None) -> Array:
    if array.shape == (1, count):
        array.shape = (count,)
    _check_count(array.path, len(array), count)
    labels = array[:].reshape(count, -1)
    if labels.dtype.kind == "S":
        labels = np.vectorize(decode_cell)(array.path, labels, None)
    if labels.shape[1] == 1:
        return labels[:, 0]
    if column is not None:
        return labels[:, find_column(array.path, (), labels.shape[1], column)]
    if labels.dtype.kind != "U" and np.isin(labels, (0, 1)).all():
        return from_flags(labels)
    raise SeedError(
        f"{array.path}: labels must be one value per seed, or rows of 0 and 1, "
        f"but the shape is {show_shape(array.shape)}"
    )


def _from_json(path: Path, config: SeedsConfig, seeds: Seeds) -> Array:
    """COCO's annotations, an object of `{file: label}`, or a list of labels."""
    try:
        data = json.loads(read_text(path, config.encoding))
    except (ValueError, RecursionError) as cause:
        raise SeedError(f"{path}: is not in COCO's format or other valid JSON: {cause}") from None
    if isinstance(data, dict) and data.keys() & {"images", "annotations", "categories"}:
        return read_coco(path, data, seeds, config.box_frame)
    labels = list(data.values()) if isinstance(data, dict) else data
    if not isinstance(labels, list) or any(isinstance(each, dict) for each in labels):
        raise SeedError(f"{path}: is neither in COCO's format, nor {{file: label}}, nor a list")
    texts = ["" if each is None else str(each).strip() for each in labels]
    if isinstance(data, dict):
        return _by_key(path, list(data), texts, seeds)
    return _in_order(path, np.array(texts), seeds)


def _from_table(table: Table, name: str | None, seeds: Seeds) -> Array:
    path, header = table.path, table.header
    if len(table) == 1 and table.width == len(seeds) and not header:
        return _in_order(path, np.array([table.labels(at)[0] for at in range(table.width)]), seeds)
    if table.width == 1:
        return _from_column(table, name, seeds)
    chosen = None if name is None else find_column(path, header, table.width, name)
    others = [at for at in range(table.width) if at != chosen]
    key, names = _key_column(table, others[:_KEY_COLUMNS], seeds)
    if key is None and table.delimiter == " " and not header and chosen is None:
        rows = list(zip(*map(table.words, others), strict=True))
        if not all(map(is_value, rows[-1])):  # names such as "Type 2"
            return _in_order(path, np.array([" ".join(row) for row in rows]), seeds)
    ids = [at for at in others if _is_id(table, at)]
    counter = next((at for at in ids if key is None and _counts(table, at)), None)
    if key is None and counter is None and seeds.names:  # ids that name no seed are an error
        key = next((at for at in ids if header or re.fullmatch(_IMAGE, table.words(at)[-1])), None)
    labels = _row_labels(table, [at for at in others if at not in (key, counter)], chosen)
    if key is not None:
        return _by_key(path, table.labels(key), labels.tolist(), seeds, names, table)
    if counter is not None:
        labels = labels[np.argsort([int(cell) for cell in table.labels(counter)])]
    return _in_order(path, labels, seeds, may_have_header=not header)


def _from_column(table: Table, name: str | None, seeds: Seeds) -> Array:
    labels, only = table.labels(0), fold(table.header[0]) if table.header else "label"
    is_id = is_id_name(only) and only not in (*LABEL_NAMES, "name") and "class" not in only
    if table.header and name is not None:
        find_column(table.path, table.header, 1, name)
    elif is_id:
        raise SeedError(f"{table.path}: has only the column {table.header[0]!r}, and no labels")
    keys, _, rest = zip(*(label.partition(" ") for label in labels or [""]), strict=True)
    if seeds.names and all(rest) and len(set(owners_of(keys, seeds.names)) - {NOBODY}) > 1:
        return _by_key(table.path, keys, [each.strip() for each in rest], seeds, None, table)
    return _in_order(table.path, np.array(labels), seeds, may_have_header=not table.header)


def _row_labels(table: Table, others: list[int], chosen: int | None) -> Array:
    """From the column of labels, or else from several columns of 0 and 1."""
    header = [fold(name) for name in table.header]
    named = [at for name in LABEL_NAMES for at in others if header and header[at] == name]
    rest = [at for at in others if not (header and is_id_name(header[at]))]
    for choices in ([] if chosen is None else [chosen], others, named[:1], rest):
        if len(choices) == 1:
            return np.array(table.labels(choices[0]))
    cells = np.array([table.labels(at) for at in rest]).T
    if cells.size and np.isin(cells, ("0", "1")).all():
        table.notes.append(f"{table.path.name}'s columns are taken as the classes, in order.")
        return from_flags(cells == "1").astype(str)
    shown = ", ".join(table.header[at] if header else str(at) for at in others[:12])
    raise SeedError(f"{table.path}: choose the column of labels with --label-column: {shown}")


def _is_id(table: Table, column: int) -> bool:
    name = fold(table.header[column]) if table.header else "id" if column == 0 else "label"
    is_unique = len(set(table.words(column))) == len(table)
    return is_id_name(name) and name not in (*LABEL_NAMES, "name") and is_unique


def _counts(table: Table, column: int) -> bool:
    """Whether a column numbers the rows, from 0 or 1, in any order."""
    numbers = set(table.labels(column))
    return any(numbers == set(map(str, range(base, base + len(table)))) for base in (0, 1))


def _key_column(
    table: Table, columns: Sequence[int], seeds: Seeds
) -> tuple[int | None, Sequence[str] | None]:
    """The column that names the most seeds, if any does, and the seeds' names as it has them."""
    best, most = None, 0
    for at in columns if seeds.names else ():
        keys = table.labels(at)
        named = len(set(owners_of(keys, seeds.names or ())) - {NOBODY})
        # Labels such as 0..9 can match files such as 7.png, but they repeat, and keys do not.
        if named > most and 2 * len(set(keys)) > len(keys):
            best, most = at, named
    if best is None and seeds.names and (numbers := numbers_in(seeds.names)):
        for at in (at for at in columns if _is_id(table, at)):
            is_order = table.header and fold(table.header[at]) in _ROW_NUMBERS
            if not is_order and NOBODY not in owners_of(numbers, table.labels(at)):
                return at, numbers
    return best, None


def _in_order(path: Path, labels: Array, seeds: Seeds, may_have_header: bool = False) -> Array:
    is_longer = may_have_header and len(labels) == len(seeds) + 1
    if is_longer and not is_value(labels[0]) and labels[0] not in labels[1:]:
        seeds.notes.append(f"The first row of {path.name} was read as the header.")
        labels = labels[1:]
    _check_count(path, len(labels), len(seeds))
    seeds.labels_in_order = True
    return labels


def _check_count(path: Path, labels: int, seeds: int) -> None:
    if labels != seeds:
        raise SeedError(f"{path}: has {labels} labels, but there are {seeds} seeds")


def _by_key(
    path: Path,
    keys: Sequence[str],
    given: Sequence[str],
    seeds: Seeds,
    names: Sequence[str] | None = None,
    table: Table | None = None,
) -> Array:
    """A file may list more than the seeds, or fewer. Both at once are a name that went wrong."""
    names = names or seeds.names or [str(at) for at in range(len(seeds))]
    labels: dict[int, str] = {}
    strays = []
    for row, seed in enumerate(owners_of(keys, names)):
        place = table.place(row) if table else f"entry {row + 1}"
        if seed == SEVERAL:
            raise SeedError(f"{path}: {place}: {keys[row]!r} fits several seeds; add its folder")
        if seed == NOBODY:
            is_header = row == 0 and table and not table.header and not re.search(r"[\d.]", keys[0])
            strays += [] if is_header else [f"{keys[row]!r} ({place})"]
        elif labels.setdefault(seed, given[row]).casefold() != given[row].casefold():
            raise SeedError(
                f"{path}: {place} gives {names[seed]!r} a second label "
                f"({given[row]!r} after {labels[seed]!r})"
            )
    if strays and (left := [name for at, name in enumerate(names) if at not in labels]):
        raise SeedError(
            f"{path}: names such as {strays[0]} do not pick out seeds, and seeds such as "
            f"{left[0]!r} have no row. Correct the names, or give those seeds an empty label"
        )
    found = [labels.get(at, "") for at in range(len(seeds))]
    if missing := sum(map(is_missing, found)):
        seeds.notes.append(f"{missing} of {len(seeds)} seeds have no label in {path.name}.")
    return np.array(found)
