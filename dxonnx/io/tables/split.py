"""Split text into cells, and find the delimiter that does so."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from dxonnx.core.errors import SeedError
from dxonnx.io.tables.cells import count_filled, is_filled, is_value
from dxonnx.io.tables.frame import Form
from dxonnx.io.tables.table import SAMPLE_ROWS, Piece, Table
from dxonnx.io.text import split_lines

_AT_ONCE = 2**18  # characters; what is made on the way from them takes many times their room
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
# The share of rows that a delimiter must split alike. Prose is full of commas.
_ALIKE, _ALIKE_IN_PROSE = 1 / 3, 0.8


def split_text(path: Path, text: str, form: Form) -> Table:
    """Every row, at the usual width."""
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
    pieces = _quoted(text, delimiter) if quotes else _unquoted(text, delimiter)
    return replace(Table.of_rows(path, pieces, width, len(text)), delimiter=delimiter)


@contextmanager
def _reader(text: str, delimiter: str, **keys: Any) -> Iterator[Any]:
    lines = (line[0] for line in re.finditer(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+", text))
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield csv.reader(lines, delimiter=delimiter, **keys)
    finally:
        csv.field_size_limit(limit)


def _sample(text: str, delimiter: str, quotes: bool = True) -> list[list[str]]:
    """The first rows that are not empty."""
    with _reader(text, delimiter, quotechar='"' if quotes else None, skipinitialspace=True) as rows:
        return list(itertools.islice(filter(is_filled, rows), SAMPLE_ROWS))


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
    """The text without padding before its cells, and whether its quotes enclose cells."""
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


def _unquoted(text: str, delimiter: str) -> Iterator[Piece]:
    """Arrow's own CSV reader takes several KB for each column, and no row of another width."""
    import pyarrow.compute as pc

    start, line = 0, 1
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    while start < len(text):
        stop = text.find("\n", start + _AT_ONCE) % (len(text) + 1)  # or else its end
        rows = pc.split_pattern(text[start:stop].split("\n"), delimiter)
        yield rows, range(line, line + len(rows))
        start, line = stop + 1, line + len(rows)


def _quoted(text: str, delimiter: str) -> Iterator[Piece]:
    rows, lines, size = [], [1], 0
    with _reader(text, delimiter) as reader:
        for row in reader:
            rows.append(row)
            lines.append(reader.line_num + 1)
            if (size := size + sum(map(len, row)) + len(row)) >= _AT_ONCE:
                yield rows, lines[:-1]
                rows, lines, size = [], lines[-1:], 0
    yield rows, lines[:-1]
