"""Read a file of labels, and line it up with the seeds."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.core.layout import show_shape
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.labels.coco import is_coco, read_coco
from dxonnx.inputs.labels.sets import flag_rows
from dxonnx.inputs.table.roles import find_column
from dxonnx.io.arrays.formats import (
    ZIP_MAGIC,
    first_bytes,
    is_array,
    npz_headers,
    open_array,
    open_npz_array,
)
from dxonnx.io.arrays.npz import labels_key
from dxonnx.io.arrays.stored import StoredArray
from dxonnx.io.images.files import IMAGE_SUFFIXES
from dxonnx.io.tables.cells import clean, is_count, is_missing, is_value, parse_numeral
from dxonnx.io.tables.containers import open_sheet
from dxonnx.io.tables.delimited import Row
from dxonnx.io.tables.names import LABEL_NAMES, fold, is_id_name
from dxonnx.io.tables.sheet import Sheet
from dxonnx.portable.arrays import Array


def read_labels(path: Path, config: SeedsConfig, seeds: Seeds) -> Array:
    """One label per seed. `config` says how to read `path`. May add to `seeds.notes`."""
    start = first_bytes(path)
    if is_coco(path):
        return read_coco(path, seeds)
    if is_array(start):
        return array_labels(open_array(path), len(seeds), config.label_column)
    if start.startswith(ZIP_MAGIC) and (headers := npz_headers(path)):
        key = config.label_column or labels_key(headers, config.key or "", len(seeds))
        key = key or (next(iter(headers)) if len(headers) == 1 else None)
        if key is None or key not in headers:
            raise SeedError(f"{path}: choose one of {', '.join(headers)} with --label-column")
        return array_labels(open_npz_array(path, key), len(seeds))
    sheet = open_sheet(path, config.model_copy(update={"key": None}))
    labels = _sheet_labels(sheet, config.label_column, seeds)
    seeds.notes += sheet.notes
    return np.array(labels)


def array_labels(array: StoredArray, count: int, column: str | None = None) -> Array:
    if array.shape == (1, count):
        array.shape = (count,)
    _check_count(array.path, len(array), count)
    labels = array[:].reshape(count, -1)
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels, errors="replace")
    if labels.shape[1] == 1:
        return labels[:, 0]
    if column is not None:
        return labels[:, find_column(array.path, (), labels.shape[1], column)]
    if labels.dtype.kind != "U" and _is_one_hot(labels):
        return labels.argmax(1)
    if labels.dtype.kind != "U" and _are_flags(labels):
        return np.array(flag_rows(labels))
    raise SeedError(
        f"{array.path}: labels must be one value per seed, or rows of 0 and 1, "
        f"but the shape is {show_shape(array.shape)}"
    )


def label_text(sheet: Sheet, cell: str) -> str:
    """A label as written, except that a number in a local spelling gets the plain one."""
    text = clean(cell)
    if text.isalnum() or not is_value(text):
        return text
    number = parse_numeral(text, sheet.decimal if "." in text or "," in text else ".")
    return text if number is None else repr(number).removesuffix(".0")


def _are_flags(rows: Array) -> bool:
    return bool(((rows == 0) | (rows == 1)).all())


def _is_one_hot(rows: Array) -> bool:
    return _are_flags(rows) and bool((rows.sum(1) == 1).all())


def _check_count(path: Path, labels: int, seeds: int) -> None:
    if labels != seeds:
        raise SeedError(f"{path}: has {labels} labels, but there are {seeds} seeds")


def _sheet_labels(sheet: Sheet, name: str | None, seeds: Seeds) -> list[str]:
    rows = list(sheet.rows())
    if len(rows) == 1 and sheet.width == len(seeds) and not sheet.header:
        return [label_text(sheet, cell) for cell in rows[0][1]]
    if sheet.width == 1:
        only = fold(sheet.header[0]) if sheet.header and name is None else "label"
        if is_id_name(only) and only not in (*LABEL_NAMES, "name") and "class" not in only:
            raise SeedError(f"{sheet.path}: has only the column {sheet.header[0]!r}, and no labels")
        name = name if sheet.header else None
    chosen = None if name is None else find_column(sheet.path, sheet.header, sheet.width, name)
    others = [column for column in range(sheet.width) if column != chosen]
    key, owners = _key_column(sheet, rows, others, seeds) if sheet.width > 1 else (None, [])
    if key is not None:
        others.remove(key)
        return _by_key(sheet, rows, owners, _row_labels(sheet, rows, others, chosen), seeds)
    if len(rows) == len(seeds) + 1 and not sheet.header:
        opening = rows[0][1][-1]
        if not is_value(opening) and all(cells[-1] != opening for _, cells in rows[1:]):
            sheet.notes.append(f"Line {rows[0][0]} of {sheet.path.name} was read as the header.")
            del rows[0]
    _check_count(sheet.path, len(rows), len(seeds))
    if sheet.delimiter == " " and not all(map(is_value, rows[-1][1])) and not sheet.header:
        return [" ".join(cells) for _, cells in rows]  # names such as "Type 2"
    counters = [column for column in others if sheet.width > 1 and _counts(sheet, rows, column)]
    if counters:
        listed, rows = rows, sorted(rows, key=lambda row: int(row[1][counters[0]]))
        if rows != listed:
            sheet.notes.append(f"The labels in {sheet.path.name} were sorted by their row numbers.")
        others.remove(counters[0])
    elif seeds.names is not None and sheet.width > 1:
        sheet.notes.append(f"{sheet.path.name} names no seed, so its labels were taken in order.")
    if chosen is None and len(others) > 2 and all(map(is_value, rows[0][1])):
        flags = np.array(
            [[parse_numeral(cells[c], ".") for c in others] for _, cells in rows], float
        )
        if _is_one_hot(flags):
            return [str(index) for index in flags.argmax(1)]
    return _row_labels(sheet, rows, others, chosen)


def _row_labels(sheet: Sheet, rows: list[Row], others: list[int], column: int | None) -> list[str]:
    """From the column of labels, or else from several columns of 0 and 1."""
    try:
        column = _label_column(sheet, others) if column is None else column
    except SeedError:
        flags = np.array([[parse_numeral(row[c], ".") for c in others] for _, row in rows], float)
        if not (flags.size and _are_flags(flags)):
            raise
        sheet.notes.append(f"{sheet.path.name}'s columns are taken as the classes, in order.")
        return list(map(str, flags.argmax(1))) if _is_one_hot(flags) else flag_rows(flags)
    return [label_text(sheet, cells[column]) for _, cells in rows]


def _counts(sheet: Sheet, rows: list[Row], column: int) -> bool:
    """Whether a column numbers the rows, from 0 or 1, in any order."""
    if not (is_id_name(sheet.header[column]) if sheet.header else column == 0):
        return False
    if sheet.header and fold(sheet.header[column]) in LABEL_NAMES:
        return False
    numbers = {cells[column].strip() for _, cells in rows}
    return any(numbers == set(map(str, range(base, base + len(rows)))) for base in (0, 1))


def _label_column(sheet: Sheet, candidates: list[int]) -> int:
    names = {fold(sheet.header[column]): column for column in candidates if sheet.header}
    named = [names[name] for name in LABEL_NAMES if name in names]
    rest = [c for c in candidates if not (sheet.header and is_id_name(sheet.header[c]))]
    for choices in (candidates, named[:1], rest):
        if len(choices) == 1:
            return choices[0]
    shown = ", ".join(sheet.header[c] if sheet.header else str(c) for c in candidates[:12])
    raise SeedError(f"{sheet.path}: choose the column of labels with --label-column: {shown}")


def _spellings(name: str) -> list[str]:
    """Ways to refer to a file, from the most exact: its path, ever shorter, then its stem."""
    parts = unicodedata.normalize("NFC", name).casefold().replace("\\", "/").split("/")
    last = PurePosixPath(parts[-1])
    stem = last.stem if last.suffix in IMAGE_SUFFIXES else parts[-1]
    paths = ["/".join(parts[start:]) for start in range(len(parts))]
    return list(dict.fromkeys([*paths, stem, str(int(stem)) if is_count(stem) else stem]))


def _key_column(
    sheet: Sheet, rows: list[Row], candidates: Sequence[int], seeds: Seeds
) -> tuple[int | None, list[int]]:
    """The column that names seeds, if any, and the seed that each row names (or -1)."""
    if seeds.names is None:
        return None, []
    index: dict[str, int] = {}
    for seed, name in enumerate(seeds.names):
        for spelling in _spellings(name):
            index[spelling] = -1 if spelling in index else seed

    def owner(cell: str) -> int:
        return next((index[each] for each in _spellings(clean(cell)) if each in index), -1)

    best: tuple[int | None, list[int]] = (None, [])
    most = 0
    for column in candidates[:8]:
        owners = [owner(cells[column]) for _, cells in rows]
        named = len(set(owners) - {-1})
        # Labels such as 0..9 can match files such as 7.png, but they repeat, and keys do not.
        distinct = len({cells[column] for _, cells in rows})
        if named > most and 2 * distinct > len(rows):
            best, most = (column, owners), named
    if best[0] is None and seeds.resizable:
        for line, cells in rows[:1]:
            for cell in map(clean, cells):
                if PurePosixPath(cell).suffix.lower() in IMAGE_SUFFIXES:
                    raise SeedError(
                        f"{sheet.path}: its file names, such as {cell!r} on line {line}, do not "
                        f"pick out seeds such as {seeds.names[0]!r}"
                    )
    return best


def _by_key(
    sheet: Sheet, rows: list[Row], owners: list[int], given: list[str], seeds: Seeds
) -> list[str]:
    labels = [""] * len(seeds)
    for (line, _), seed, label in zip(rows, owners, given, strict=True):
        if seed >= 0:
            if labels[seed] not in ("", label):
                raise SeedError(
                    f"{sheet.path}: line {line} gives {seeds.name(seed)!r} a second label "
                    f"({label!r} after {labels[seed]!r})"
                )
            labels[seed] = label
    if missing := sum(map(is_missing, labels)):
        sheet.notes.append(f"{missing} of {len(seeds)} seeds have no label in {sheet.path.name}.")
    return labels
