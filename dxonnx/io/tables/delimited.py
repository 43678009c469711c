"""Split lines of text into cells, and find the delimiter that does so."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from dxonnx.io.lines import TextFile
from dxonnx.io.tables.cells import is_value

Row = tuple[int, list[str]]  # line number, cells

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 2**20


def split_lines(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def count_filled(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def first_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Enough rows to show a table's form, and fewer if they are very long."""
    size = 0
    for count, row in enumerate(itertools.islice(rows, _SAMPLE_LINES)):
        yield row
        size += sum(map(len, row[1]))
        if size > _SAMPLE_CHARACTERS and count >= 5:
            return


def find_delimiter(text: TextFile) -> str:
    """The delimiter that splits the most lines alike; a comma may be a decimal mark, so is last."""
    filled = ((0, [line]) for line in text.lines() if line.strip())
    lines = [line for _, (line,) in first_rows(filled)]
    if lines and (stated := re.match(r'"?sep=(.)', lines[0])):
        return stated[1]
    lines = [line for line in lines if not line.startswith("#")] or lines

    def split(delimiter: str) -> list[list[str]]:
        try:
            return [cells for _, cells in split_lines(lines, delimiter)]
        except csv.Error:
            return []

    def alike(delimiter: str) -> int:
        widths = Counter(len(cells) for cells in split(delimiter) if len(cells) > 1)
        return max(widths.values(), default=0) if 3 * widths.total() > len(lines) else 0

    best = max("\t;|,", key=alike)
    if alike(best):
        return best
    ends_in_number = sum(len(cells) > 1 and is_value(cells[-1]) for cells in split(" "))
    return " " if 2 * ends_in_number >= len(lines) else "\t"
