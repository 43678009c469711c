"""The cells of a file of texts, exactly as they are written: no text is trimmed or normalised."""

import csv
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.io.lines import MAX_LINE, TextFile
from dxonnx.io.tables.delimited import Row, count_filled
from dxonnx.io.tables.names import ID_NAMES, LABEL_NAMES, fold

# In order of preference.
TEXT_NAMES = (
    *("text", "sentence", "review", "content", "comment", "message", "body", "tweet", "utterance"),
    *("query", "question", "prompt", "input", "texts", "sentences", "review_text", "comment_text"),
)
TEXT_LABEL_NAMES = (*LABEL_NAMES, "sentiment", "intent", "polarity", "topic", "label_text")

_JSON_SUFFIXES, _TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson"), (".csv", ".tsv", ".tab")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_TITLE_ROWS = 5


@dataclass
class Records:
    header: Sequence[str]  # empty if the columns have no names
    columns: Sequence[Sequence[str]]
    notes: list[str] = field(default_factory=list)


def read_records(path: Path, config: SeedsConfig) -> Records:
    """JSON and tables are told by their suffix. Any other file has a text on each line, unless
    every line has a tab, as with a text and its label."""
    lines = list(TextFile(path).exact_lines())
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    filled = [line.rstrip("\r\n") for line in lines if line.strip()]
    if not filled:
        raise SeedError(f"{path}: holds no text")
    if suffixes & set(_JSON_SUFFIXES):
        return _from_json(path, lines)
    is_table = bool(suffixes & set(_TABLE_SUFFIXES) or config.delimiter or config.header)
    if is_table or all("\t" in line.strip() for line in filled):
        return _from_table(path, lines, config)
    return Records((), [filled])


def _from_json(path: Path, lines: list[str]) -> Records:
    try:
        whole = json.loads("".join(lines))
    except (ValueError, RecursionError):
        whole = None
    if isinstance(whole, dict) and [*map(type, whole.values())] == [list]:
        (whole,) = whole.values()  # as in {"data": [...]}
    items = whole if isinstance(whole, list) else [whole] if isinstance(whole, dict) else []
    for number, line in enumerate(lines if not items and whole != [] else (), 1):
        try:
            items += [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply")
            raise SeedError(f"{path}: line {number} is not valid JSON: {cause}") from None
    if all(isinstance(item, str | None) for item in items):
        return Records((), [[_cell(item) for item in items]])
    if not all(isinstance(item, dict) for item in items):
        raise SeedError(
            f'{path}: each entry must be a string, or an object such as {{"text": ...}}'
        )
    header = list(dict.fromkeys(key for item in items for key in item))
    return Records(header, [[_cell(item.get(key)) for item in items] for key in header])


def _cell(value: Any) -> str:
    """A list is kept only as labels could be written, and an object is no cell at all."""
    if value is None or isinstance(value, dict):
        return ""
    if isinstance(value, list) and any(isinstance(each, dict | list) for each in value):
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _from_table(path: Path, lines: list[str], config: SeedsConfig) -> Records:
    stated = re.fullmatch(r'"?sep=(.)"?\W*', lines[0])
    lines = ["", *lines[1:]] if stated else lines
    delimiter = config.delimiter or (stated[1] if stated else _delimiter(path, lines, config))
    return from_rows(path, _rows(path, lines, delimiter), config, delimiter)


def from_rows(path: Path, rows: list[Row], config: SeedsConfig, delimiter: str = "") -> Records:
    """The columns below any title and header. `delimiter` is for a message."""
    if not rows:
        raise SeedError(f"{path}: holds no text")
    notes, width = [], _usual_width(rows)
    if start := _first_row(rows, width, config):
        notes.append(f"The text above line {rows[start][0]} of {path.name} was skipped.")
        rows = rows[start:]
    has_header = _names_columns(rows[0][1], config) if config.header is None else config.header
    if config.header is None and not has_header and _looks_like_header(rows):
        has_header = True
        notes.append(
            f"Line {rows[0][0]} of {path.name} was read as the header; set [seeds] header = false "
            "if it is data."
        )
    header = [cell.strip() for cell in rows[0][1]] if has_header else []
    while len(header) > width and not header[-1]:
        header.pop()
    width, body = len(header) or width, []
    for line, cells in rows[has_header:]:
        if any(map(str.strip, cells[width:])):
            raise SeedError(
                f"{path}: line {line} has {len(cells)} columns, but the table has {width}. A text "
                f"that holds {delimiter!r} must be in double quotes"
            )
        if [cell.strip() for cell in cells] != header:  # files that were joined repeat it
            body.append(cells[:width] + [""] * (width - len(cells)))
    return Records(header, list(zip(*body, strict=True)) or [()] * width, notes)


def _first_row(rows: list[Row], width: int, config: SeedsConfig) -> int:
    """Below any title, which fills one cell, and any row that only groups the columns' names."""
    opening = [cells for _, cells in rows[:_TITLE_ROWS]]
    for at, cells in enumerate(opening if width > 1 and config.header is not False else ()):
        if _is_header(cells, config) and count_filled(cells) > 1:
            above = [cell for each in opening[:at] if count_filled(each) > 1 for cell in each]
            if all(len(cell.split()) <= 3 for cell in above):
                return at
    is_title = [
        len(cells) == 1 or (count_filled(cells) == 1 and cells[0][:1] == "#") for cells in opening
    ]
    return is_title.index(False) if width > 1 and not all(is_title) else 0


def _rows(path: Path, lines: list[str], delimiter: str) -> list[Row]:
    """With their line numbers. Many tab-separated corpora use no quoting, so that a quotation
    mark in them is text."""
    plain: list[Row] = []
    if delimiter == "\t":
        plain = [(n, line.rstrip("\r\n").split(delimiter)) for n, line in enumerate(lines, 1)]
        plain = [row for row in plain if count_filled(row[1])]
        widths = {len(cells) for _, cells in plain}
        if len(widths) == 1 and widths != {1}:
            quoting = [cell for _, cells in plain for cell in cells if '"' in cell]
            if not all(map(_QUOTED.fullmatch, quoting)):
                return plain
    limit = csv.field_size_limit(MAX_LINE)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=_is_padded(lines))
    try:
        return [(reader.line_num, cells) for cells in reader if count_filled(cells)]
    except csv.Error as error:
        if delimiter == "\t":
            return plain
        raise SeedError(
            f"{path}: line {reader.line_num} is not a row of a table; is a quote left open? "
            f"({error})"
        ) from None
    finally:
        csv.field_size_limit(limit)


def _is_padded(lines: list[str]) -> bool:
    """Whether the header has a space after each delimiter, which is then no part of a text."""
    return re.fullmatch(r'([\w"]+ *[,;|] +)+[\w"]+\s*', lines[0]) is not None


def _delimiter(path: Path, lines: list[str], config: SeedsConfig) -> str:
    """The one that splits nearly all rows alike. Prose is full of commas, so a file in which none
    does so has one column."""
    if fold(next(filter(str.strip, lines), "").strip().strip('"')) in TEXT_NAMES:
        return "\t"
    for delimiter in "\t;|,":
        try:
            rows = _rows(path, lines, delimiter)
        except SeedError:
            if delimiter == "," and any(line.lstrip('"').count(",") for line in lines[:1]):
                raise
            continue
        widths = [len(cells) for _, cells in rows]
        if any(len(cells) > 1 and _is_header(cells, config) for _, cells in rows[:_TITLE_ROWS]):
            return delimiter
        if rows and (usual := _usual_width(rows)) > 1 and widths.count(usual) >= 0.8 * len(rows):
            return delimiter
    return "\t"


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]


def _names_columns(cells: list[str], config: SeedsConfig) -> bool:
    asked = [*config.columns, config.label_column, config.id_column]
    known = {*TEXT_NAMES, *TEXT_LABEL_NAMES, *ID_NAMES, *(fold(name) for name in asked if name)}
    return any(fold(cell) in known - {"y"} and not cell.strip().isdigit() for cell in cells)


def _is_header(cells: list[str], config: SeedsConfig) -> bool:
    return _names_columns(cells, config) and all(len(cell.split()) <= 3 for cell in cells)


def _looks_like_header(rows: list[Row]) -> bool:
    """Whether the first row has a name above a column of numbers or of a few repeated labels."""
    (_, first), body = rows[0], [cells for _, cells in rows[1:]]
    if not body or any(len(cell.split()) > 3 for cell in first):
        return False
    for at, name in enumerate(first):
        below = [cells[at].strip() for cells in body if at < len(cells)]
        is_coded = not any(map(str.isalpha, "".join(below))) or 5 * len(set(below)) <= len(below)
        if is_coded and any(map(str.isalpha, name)) and name.strip() not in below:
            return True
    return False
