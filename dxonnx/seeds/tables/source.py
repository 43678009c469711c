"""Seeds that are the rows of a CSV file."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dxonnx.config import SeedsConfig
from dxonnx.errors import SeedError
from dxonnx.preprocessing.hint import SeedHint
from dxonnx.seeds.arrays.source import array_seeds
from dxonnx.seeds.arrays.stored import store_rows
from dxonnx.seeds.base import Seeds
from dxonnx.seeds.labels.files import label_text
from dxonnx.seeds.tables.cells import clean, is_missing, is_value, parse_value
from dxonnx.seeds.tables.columns import assign_roles
from dxonnx.seeds.tables.sheet import Sheet
from dxonnx.types import Array


def table_seeds(path: Path, config: SeedsConfig, hint: SeedHint) -> Seeds:
    sheet = Sheet(path, config)
    if not any(is_value(cell) or is_missing(cell) for cells in sheet.sample for cell in cells):
        raise SeedError(f"{path}: holds no rows of numbers")
    roles = assign_roles(path, sheet.header, sheet.width, _text_columns(sheet), config, hint)
    labels: list[str] = []
    names: list[str] = []

    def rows() -> Iterator[Array]:
        for line, cells in sheet.rows():
            if roles.label is not None:
                labels.append(label_text(sheet, cells[roles.label]))
            if roles.id is not None:
                names.append(clean(cells[roles.id]))
            yield _numbers(sheet, line, cells, roles.features)

    array = store_rows(path, rows(), len(roles.features))
    columns = [sheet.header[column] for column in roles.features] if sheet.header else []
    seeds = array_seeds(array, config.layout, hint, _distinct(config.columns or columns))
    seeds.notes[:0] = sheet.notes + roles.notes
    seeds.names = names or None
    if labels:
        seeds.labels, seeds.labels_path = np.array(labels), path
    return seeds


def _text_columns(sheet: Sheet) -> set[int]:
    """Columns that are mostly text. Hashes and codes do sometimes look like numbers."""
    rows = [cells for cells in sheet.sample if len(cells) >= sheet.width]

    def is_text(cell: str) -> bool:
        return not (cell.isdigit() or is_value(cell) or is_missing(cell))

    return {
        column
        for column in range(sheet.width)
        if any(is_text(cells[column]) for cells in rows[:3])
        and 2 * sum(is_text(cells[column]) for cells in rows) > len(rows)
    }


def _numbers(sheet: Sheet, line: int, cells: list[str], features: list[int]) -> Array:
    chosen = cells if len(features) == len(cells) else [cells[column] for column in features]
    joined = "".join(chosen)
    decimal = sheet.decimal if "." in joined or "," in joined else "."
    if "_" not in joined and (decimal == "." or "." not in joined):
        plain = chosen if decimal == "." else [cell.replace(",", ".") for cell in chosen]
        with contextlib.suppress(ValueError):
            values = np.array(plain, np.float64)
            if np.isfinite(values).all():
                return values
    numbers = [parse_value(cell, decimal) for cell in chosen]
    for column, number in zip(features, numbers, strict=True):
        if number is None or not math.isfinite(number):
            name = f" ({sheet.header[column]})" if sheet.header and sheet.header[column] else ""
            cell = clean(cells[column])[:40]
            cause = f"{cell!r} is not a finite number" if cell else "the cell is empty"
            if number is None and is_value(cell):
                cause = f"{cell!r} does not have the decimal mark {decimal!r} of the other numbers"
            raise SeedError(f"{sheet.path}: line {line}, column {column + 1}{name}: {cause}")
    return np.array(numbers)


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Rules and findings refer to columns by name, so repeats get a suffix, as in pandas."""
    distinct: dict[str, None] = {}
    for position, given in enumerate(names):
        name = stem = given or str(position)
        repeat = 0
        while name in distinct:
            repeat += 1
            name = f"{stem}.{repeat}"
        distinct[name] = None
    return tuple(distinct)
