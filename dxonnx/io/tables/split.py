"""Split text into cells, and find the delimiter that does so."""

import csv
import itertools
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.io.tables.cells import count_filled, is_value
from dxonnx.io.tables.frame import Form, Ragged
from dxonnx.io.tables.table import SAMPLE_ROWS, Table, arrow_table
from dxonnx.io.text import split_lines

_LONGEST_ROW = 2**26  # in bytes
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
# The share of rows that a delimiter must split alike. Prose is full of commas.
_ALIKE, _ALIKE_IN_PROSE = 1 / 3, 0.8


def split_text(path: Path, text: str, form: Form) -> tuple[Table, Ragged]:
    """Every row, at the usual width, and the cells of the rows that have another."""
    delimiter = form.config.delimiter
    if stated := re.match(r'"?sep=(.)[^\w\r\n]*', text):
        text, delimiter = text[stated.end() :], delimiter or stated[1]
    delimiter = delimiter or _find_delimiter(text, form)
    if not delimiter.isascii() or delimiter in '"\r\n':
        raise SeedError(f"{path}: {delimiter!r} cannot be a delimiter; set [seeds] delimiter")
    text, quotes = _prepared(path, text, delimiter, form.is_prose)
    widths = list(map(len, rows := _sample(text, delimiter, quotes)))
    if not widths:
        raise SeedError(f"{path}: holds no rows")
    width = Counter(reversed(widths[len(widths) // 3 :])).most_common(1)[0][0]
    if form.is_prose:  # where a row may lack its label, and a stray delimiter is the likelier fault
        named = (cells for cells in rows[:5] if len(cells) > 1 and form.is_header(cells))
        width = max(map(len, named), default=width)
    return _parse(path, text, delimiter, quotes, width)


def _sample(text: str, delimiter: str, quotes: bool = True) -> list[list[str]]:
    """The first rows that are not empty."""
    lines = (line[0] for line in re.finditer(r"[^\r\n]+[\r\n]*", text))
    quote = '"' if quotes else None
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    limit = csv.field_size_limit(2**31 - 1)
    try:
        return list(itertools.islice(filter(count_filled, reader), SAMPLE_ROWS))
    finally:
        csv.field_size_limit(limit)


def _find_delimiter(text: str, form: Form) -> str:
    """The one that splits the most rows alike; a comma may be a decimal mark, so it is last."""

    def score(delimiter: str) -> tuple[bool, int]:
        rows = _sample(text, delimiter)
        if delimiter == "\t":  # quotation marks may be text there
            rows = max(rows, _sample(text, delimiter, False), key=lambda rows: _usual(rows)[1])
        rows = [cells for cells in rows if form.is_prose or cells[0][:1] != "#"] or rows
        width, count = _usual(rows)
        named = [len(cells) for cells in rows[:5] if len(cells) > 1 and form.is_header(cells)]
        if form.is_prose:
            return bool(named), count if count >= _ALIKE_IN_PROSE * len(rows) else 0
        return width in named, count if count > _ALIKE * len(rows) else 0

    scores = {delimiter: score(delimiter) for delimiter in "\t;|,"}
    best, rows = max(scores, key=scores.__getitem__), _sample(text, " ")
    is_one_column = form.is_prose and rows and len(rows[0]) == 1 and form.is_header(rows[0])
    if scores[best][0] or (scores[best][1] and not is_one_column):
        return best
    ends_in_number = sum(count_filled(c) > 1 and is_value(" ".join(c).split()[-1]) for c in rows)
    return " " if 2 * ends_in_number >= len(rows) and not form.is_prose else "\t"


def _usual(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest width above one, and how many rows have it."""
    return (Counter(len(cells) for cells in rows if len(cells) > 1).most_common(1) or [(0, 0)])[0]


def _prepared(path: Path, text: str, delimiter: str, is_prose: bool) -> tuple[str, bool]:
    """The text without padding that pyarrow would keep, and whether its quotes enclose cells."""
    mark = re.escape(delimiter)
    if is_prose:  # where only a padded header shows that the spaces are no part of the texts
        is_padded = bool(re.match(rf'(?:[\w"]++ *+{mark} ++)++[\w"]++ *+[\r\n]', text))
    else:
        is_padded = f'{delimiter} "' in text
    if delimiter == " ":
        text = "\n".join(" ".join(line.split()) for line in split_lines(text))
    elif is_padded:
        text = re.sub(rf"({_QUOTED})|(?<={mark}) +", r"\1", text)
    if '"' not in text:
        return text, False
    if delimiter == "\t":  # many corpora use no quoting, so that a quotation mark in them is text
        lines = [line for line in split_lines(text) if line.strip()]
        cells = (cell for line in lines if '"' in line for cell in line.split("\t") if '"' in cell)
        is_even = len({line.count("\t") for line in lines}) == 1 and "\t" in lines[0]
        if is_even and not all(re.fullmatch(_QUOTED, cell) for cell in cells):
            return text, False
    padding = "" if delimiter == " " else " *+"
    cell = rf'(?:{_QUOTED}{padding}|(?!")[^{mark}\r\n]*+)(?:[{mark}\r\n]|\Z)'
    sound = re.match(rf"(?:{cell})*+", text)
    if sound and sound.end() < len(text):
        if delimiter == "\t":
            return text, False
        line = len(split_lines(text[: sound.end() + 1]))
        raise SeedError(f"{path}: line {line} is not a row of a table; is a quote left open?")
    return text, True


def _parse(path: Path, text: str, delimiter: str, quotes: bool, width: int) -> tuple[Table, Ragged]:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    others: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        others[row.number] = row.text
        return "skip"

    names, content = list(map(str, range(width))), pa.BufferOutputStream()
    for start in range(0, len(text), _LONGEST_ROW):
        content.write(text[start : start + _LONGEST_ROW].encode())
    try:
        data = pyarrow.csv.read_csv(
            pa.BufferReader(content.getvalue()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_LONGEST_ROW),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quotes else False,
                newlines_in_values=quotes,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise SeedError(f"{path}: cannot be read as a table: {error!s:.200}") from None
    rows = [
        (_sample(row, delimiter) or [[""]])[0] if quotes else row.split(delimiter)
        for row in others.values()
    ]
    lines, odd = np.arange(1, len(data) + len(rows) + 1), np.array(list(others), int) - 1
    if rows:
        padded = arrow_table(zip(*((row + [""] * width)[:width] for row in rows), strict=True))
        order = np.argsort(np.concatenate([np.delete(lines, odd), odd + 1]))
        data = pa.concat_tables([data, padded]).take(order)
    if quotes and text.count("\n") >= len(lines) + text.endswith("\n"):  # cells span lines
        breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in data.columns)
        lines = lines + np.cumsum(breaks) - breaks
    return Table(path, data, lines, delimiter=delimiter), dict(zip(odd.tolist(), rows, strict=True))
