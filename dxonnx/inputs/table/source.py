"""Seeds that are the rows of a table in a file."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.core.layout import listing
from dxonnx.inputs.base.array_seeds import ArraySeeds, surveyed
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.table.features import FeatureColumns, boolean_columns, wanted_names
from dxonnx.inputs.table.from_array import group_notes, row_seeds
from dxonnx.inputs.table.rules import table_space
from dxonnx.inputs.table.space import TableSpace
from dxonnx.io.arrays.formats import ZIP_MAGIC, first_bytes
from dxonnx.io.arrays.stored import StoredArray, store_rows
from dxonnx.io.arrays.survey import survey_of
from dxonnx.io.images.files import IMAGE_SUFFIXES
from dxonnx.io.tables.cells import is_missing, is_value
from dxonnx.io.tables.names import LABEL_NAMES, fold
from dxonnx.io.tables.read import read_table, rows_needed
from dxonnx.io.tables.table import Table
from dxonnx.io.tables.workbook import is_workbook
from dxonnx.portable.arrays import Array


class TableSeeds(ArraySeeds):
    space: TableSpace

    def _content(self) -> Iterator[bytes]:
        yield from super()._content()
        if self.space.categories:
            yield json.dumps(list(self.space.categories.items())).encode()


def table_seeds(path: Path, config: SeedsConfig, hint: SeedHint) -> Seeds | None:
    """The code of one category depends on all the others, so a table with text is read whole."""
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        return None
    if (start := first_bytes(path)).startswith(ZIP_MAGIC) and not is_workbook(path, start):
        return None
    names = wanted_names(hint)
    sheet = read_table(path, config, names, needed=rows_needed(config))
    if sheet.is_partial and FeatureColumns(sheet, config, hint).has_categories():
        sheet = read_table(path, config, names)
    if sheet.is_partial:
        sheet.notes.append(
            f"Only the first {len(sheet):,} rows of {path.name} were read, so the columns' ranges "
            "are those of these rows."
        )
    sheet, row_names = _without_index_and_lists(sheet, config, names)
    seeds = sheet_seeds(sheet, config, hint)
    seeds.names = seeds.names or row_names or None
    return seeds


def _without_index_and_lists(
    sheet: Table, config: SeedsConfig, names: Sequence[str]
) -> tuple[Table, list[str]]:
    """Also the names that a data frame's index gives the rows. The models ask for `names`."""
    folded = [fold(name) for name in sheet.header]
    features = set(map(fold, (*names, *config.columns)))
    roles = {fold(name) for name in (config.label_column, config.id_column) if name}
    nested = [at for at in sheet.nested if folded[at] not in (*roles, *LABEL_NAMES)]
    for at in nested:
        if folded[at] in features or not features:
            raise SeedError(
                f"{sheet.path}: each cell of the column {sheet.header[at]!r} holds several values. "
                "Give each a column of its own, or list the features under [seeds] columns"
            )
    index = [at for at in sheet.index if folded[at] not in features | roles]
    if index:
        sheet.notes.append(f"The index of {sheet.path.name} was taken as the ids, not a feature.")
    row_names = list(map(" ".join, zip(*map(sheet.cells, index), strict=True)))
    return sheet.select([at for at in range(sheet.width) if at not in (*index, *nested)]), row_names


def sheet_seeds(sheet: Table, config: SeedsConfig, hint: SeedHint) -> Seeds:
    path, features = sheet.path, FeatureColumns(sheet, config, hint)
    has_numbers = any(is_value(c) or is_missing(c) for cells in sheet.sample for c in cells)
    if not sheet.sample or not (has_numbers or features.named or (sheet.header and hint.models)):
        raise SeedError(f"{path}: holds no rows of numbers")
    roles, fits = features.roles()
    chosen, texts = roles.features, features.texts if fits else set()
    codes = {at: _codes(sheet, at, features) for at in chosen if at in texts}
    array = store_rows(path, sheet.numbers(chosen, codes), len(chosen))
    header = [sheet.header[column] for column in roles.features] if sheet.header else []
    columns = _distinct(config.columns or header)
    if fits and len(array):
        table = _with_categories(array, columns, roles.features, features)
        table.notes += _category_notes(table.space, chosen, features)
        seeds: Seeds = table
    else:
        seeds = row_seeds(array, surveyed(array, hint, columns), config.layout, hint, columns)
    if isinstance(seeds.space, TableSpace):
        booleans = set(boolean_columns(sheet, set(chosen) - texts))
        places = tuple(place for place, at in enumerate(roles.features) if at in booleans)
        seeds.space = replace(seeds.space, booleans=places)
    seeds.notes[:0] = sheet.notes + roles.notes
    if roles.id is not None:
        seeds.names = sheet.words(roles.id)
    if roles.label is not None:
        seeds.labels, seeds.labels_path = np.array(sheet.labels(roles.label)), path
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
    ordered = tuple(p for p, at in enumerate(chosen) if at in features.stored)
    seeds = TableSeeds(array, replace(space, categories=categories, levels=levels, ordered=ordered))
    seeds.notes += group_notes(space)
    return seeds


def _category_notes(
    space: TableSpace, chosen: Sequence[int], features: FeatureColumns
) -> Iterator[str]:
    for place in space.categories:
        listed = features.listed.get(chosen[place])
        if listed and (unknown := sorted(features.seen(chosen[place]) - listed)):
            name = space.column_name(place)
            yield f"No model lists {listing(unknown)} among the categories of {name!r}."


def _codes(sheet: Table, column: int, features: FeatureColumns) -> Array:
    codes = {word: code for code, word in enumerate(features.categories(column))}
    words, rows = features.distinct(column)
    for at, word in enumerate(words):
        if word not in codes and not features.is_gap(column, word):
            cause = f"{word!r:.60} is not one of the seeds' categories"
            raise sheet.error(int(np.argmax(rows == at)), column, cause)
    return np.array([codes.get(word, math.nan) for word in words], float)[rows]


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
