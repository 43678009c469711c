"""Seeds that are the rows of a table in a file."""

import contextlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.core.layout import listing
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.labels.files import label_text
from dxonnx.inputs.table.column_blocks import flat_layout
from dxonnx.inputs.table.features import FeatureColumns, boolean_columns, flat_inputs, wanted_names
from dxonnx.inputs.table.rules import table_space
from dxonnx.inputs.table.space import TableSpace
from dxonnx.inputs.tensor.source import ArraySeeds, array_seeds, group_notes
from dxonnx.io.arrays.stored import StoredArray, store_rows
from dxonnx.io.arrays.survey import survey_of
from dxonnx.io.tables.cells import clean, is_missing, is_value, parse_value
from dxonnx.io.tables.containers import open_seed_sheet
from dxonnx.io.tables.sheet import Sheet
from dxonnx.portable.arrays import Array

_ARRANGEMENTS = {
    "one-hot": "the numbers, then a column for each category in alphabetical order",
    "one-hot without the first": "the numbers, then a column for each category but the first",
    "codes": "the file's columns, with categories numbered from 0 in alphabetical order",
}


class TableSeeds(ArraySeeds):
    space: TableSpace

    def _content(self) -> Iterator[bytes]:
        yield from super()._content()
        if self.space.categories:
            yield json.dumps(list(self.space.categories.items())).encode()


def table_seeds(path: Path, config: SeedsConfig, hint: SeedHint) -> Seeds:
    return sheet_seeds(open_seed_sheet(path, config, wanted_names(hint)), config, hint)


def sheet_seeds(sheet: Sheet, config: SeedsConfig, hint: SeedHint) -> Seeds:
    path, features = sheet.path, FeatureColumns(sheet, config, hint)
    has_numbers = any(is_value(c) or is_missing(c) for cells in sheet.sample for c in cells)
    if not (has_numbers or features.named or (sheet.header and sheet.sample and hint.models)):
        raise SeedError(f"{path}: holds no rows of numbers")
    roles, fits = features.roles()
    texts = [at for at in roles.features if fits and at in features.texts]
    codes = {at: {word: n for n, word in enumerate(features.categories(at))} for at in texts}
    numeric = np.array([at not in codes for at in roles.features])
    numbers = [at for at in roles.features if at not in codes]
    labels: list[str] = []
    names: list[str] = []

    def rows() -> Iterator[Array]:
        for line, cells in sheet.rows():
            if roles.label is not None:
                labels.append(label_text(sheet, cells[roles.label]))
            if roles.id is not None:
                names.append(clean(cells[roles.id]))
            row = np.empty(len(numeric))
            row[numeric] = _numbers(sheet, line, cells, numbers)
            row[~numeric] = [_code(sheet, line, at, cells[at], features, codes[at]) for at in texts]
            yield row

    array = store_rows(path, rows(), len(roles.features))
    header = [sheet.header[column] for column in roles.features] if sheet.header else []
    columns = _distinct(config.columns or header)
    if fits and len(array):
        table = _with_categories(array, columns, roles.features, features)
        table.notes += _category_notes(table.space, roles.features, features, hint)
        seeds: Seeds = table
    else:
        seeds = array_seeds(array, config.layout, hint, columns)
    if isinstance(seeds.space, TableSpace):
        booleans = set(boolean_columns(sheet, numbers))
        places = tuple(place for place, at in enumerate(roles.features) if at in booleans)
        seeds.space = replace(seeds.space, booleans=places)
    seeds.notes[:0] = sheet.notes + roles.notes
    seeds.names = names or sheet.row_names or None
    if labels:
        seeds.labels, seeds.labels_path = np.array(labels), path
    return seeds


def _with_categories(
    array: StoredArray, columns: tuple[str, ...], chosen: Sequence[int], features: FeatureColumns
) -> TableSeeds:
    categories = {p: features.categories(at) for p, at in enumerate(chosen) if at in features.texts}
    survey = survey_of(array, columns, gaps=True)
    # Numbers that a graph looks up are categories too.
    places = [p for p, at in enumerate(chosen) if p in categories or at in features.listed]
    space = table_space(array, survey, columns, places)
    occurring: dict[int, set[float]] = {place: set() for place in places}
    for _, block in array.blocks() if places else ():
        for place, values in occurring.items():
            values.update(block[~np.isnan(block[:, place]), place].tolist())
    levels = {**space.levels, **{place: tuple(sorted(own)) for place, own in occurring.items()}}
    seeds = TableSeeds(array, replace(space, categories=categories, levels=levels))
    seeds.notes += group_notes(space)
    return seeds


def _category_notes(
    space: TableSpace, chosen: Sequence[int], features: FeatureColumns, hint: SeedHint
) -> Iterator[str]:
    for place in space.categories:
        listed = features.listed.get(chosen[place])
        if listed and (unknown := sorted(features.seen(chosen[place]) - listed)):
            name = space.column_name(place)
            yield f"No model lists {listing(unknown)} among the categories of {name!r}."
    layouts = [flat_layout(spec, space) for spec in flat_inputs(hint) if space.categories]
    for scheme in dict.fromkeys(layout[0] for layout in layouts if layout):
        yield (
            f"A model that takes a flat row is fed {_ARRANGEMENTS[scheme]}. "
            "If it was trained otherwise, list its `columns` in its [[models]] entry."
        )


def _code(
    sheet: Sheet,
    line: int,
    column: int,
    cell: str,
    features: FeatureColumns,
    codes: Mapping[str, int],
) -> float:
    if (word := clean(cell)) in codes:
        return codes[word]
    if features.is_gap(column, word):
        return math.nan
    raise _bad_cell(sheet, line, column, f"{word!r:.60} is not one of the seeds' categories")


def _numbers(sheet: Sheet, line: int, cells: list[str], features: list[int]) -> Array:
    chosen = [cells[column] for column in features]
    joined = "".join(chosen)
    decimal = sheet.decimal if "." in joined or "," in joined else "."
    if "_" not in joined and (decimal == "." or "." not in joined):
        plain = chosen if decimal == "." else [cell.replace(",", ".") for cell in chosen]
        with contextlib.suppress(ValueError):
            values = np.array([cell or "nan" for cell in plain] if "" in plain else plain, float)
            if not np.isinf(values).any():
                return values
    numbers = [math.nan if is_missing(cell) else parse_value(cell, decimal) for cell in chosen]
    for column, number in zip(features, numbers, strict=True):
        if number is None or math.isinf(number):
            cell = clean(cells[column])[:40]
            cause = f"{cell!r} is not a finite number"
            if number is None and is_value(cell):
                cause = f"{cell!r} does not have the decimal mark {decimal!r} of the other numbers"
            raise _bad_cell(sheet, line, column, cause)
    return np.array(numbers)


def _bad_cell(sheet: Sheet, line: int, column: int, cause: str) -> SeedError:
    name = f" ({sheet.header[column]})" if sheet.header and sheet.header[column] else ""
    return SeedError(f"{sheet.path}: {sheet.unit} {line}, column {column + 1}{name}: {cause}")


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
