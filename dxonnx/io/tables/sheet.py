"""A delimited text file: find its delimiter, header and decimal mark, and give its rows."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.io.lines import TextFile
from dxonnx.io.tables.cells import clean, is_count, is_missing, is_value, parse_numeral
from dxonnx.io.tables.delimited import Row, count_filled, find_delimiter, first_rows, split_lines
from dxonnx.io.tables.names import ID_NAMES, LABEL_NAMES, fold

_SAMPLE_COLUMNS = 64
_TOTALS = {"total", "totals", "sum", "grand_total", "average", "mean"}


class Sheet:
    """A table whose cells are all text. Subclasses read the other formats."""

    unit = "line"  # what its messages count
    row_names: Sequence[str] = ()  # where the format keeps them apart from the columns

    def __init__(self, path: Path, config: SeedsConfig, names: Sequence[str] = ()) -> None:
        """`names` are some that the header may have."""
        self.path = path
        self.notes: list[str] = []
        self._config, self._names = config, names
        self.delimiter = self._open()
        sample = list(first_rows(self._split()))
        if not sample:
            raise SeedError(f"{path}: holds no rows")
        # Empty columns on either side come from where the table sat on its worksheet.
        body = sample[len(sample) // 3 :]
        self._left = min(_extent(cells)[0] for _, cells in body)
        if self._left:  # unless the header has a name for a column that is mostly empty
            full = max((cells for _, cells in sample), key=count_filled)
            self._left = min(self._left, _extent(full)[0]) if full[0][:1] != "#" else self._left
        usual = Counter(len(cells) for _, cells in reversed(body)).most_common(1)[0][0]
        right = max(_extent(cells)[1] for _, cells in sample if len(cells) == usual)
        self.width = right - self._left
        sample = [(line, cells[self._left :]) for line, cells in sample]
        self.header: tuple[str, ...] = ()
        self._first_line = self._find_start(sample)
        self.sample = [cells for line, cells in sample if line >= self._first_line]

    def rows(self) -> Iterator[Row]:
        """The data rows, each of exactly `width` cells."""
        doubtful: list[Row] = []  # footnotes or totals, unless more data follows
        totals = set(_TOTALS)
        for line, whole in self._split():
            if line < self._first_line:
                continue
            cells = whole[self._left : self._left + self.width]
            if any(map(str.strip, whole[: self._left] + whole[self._left + self.width :])):
                cells = whole
            opening = clean(cells[0])
            if _is_comment(whole, fits=len(cells) == self.width):
                continue
            if self.width > 1 and not opening.strip("-") and not "".join(cells).strip("- "):
                self._note(f"Rows of {self.path.name} that hold only dashes were skipped.")
                continue
            if self.header[:1] == (opening,) and tuple(map(clean, cells)) == self.header:
                continue  # files that were joined repeat it
            is_prose = opening and not is_value(opening) and (len(cells) == 1 or " " in opening)
            is_remark = is_prose and not any(map(str.strip, cells[1:]))
            if self.width > 1 and (is_remark or fold(opening) in totals):
                doubtful.append((line, cells))
                continue
            for row in (*doubtful, (line, cells)):
                yield self._checked(row)
            totals -= {fold(clean(cells[0])) for _, cells in doubtful}  # they were categories
            doubtful.clear()
        if doubtful:
            self._note(f"Line {doubtful[0][0]} of {self.path.name} was skipped as a footer.")

    @cached_property
    def decimal(self) -> str:
        """The decimal mark, from the first number that can be read in only one way."""
        if self._config.decimal:
            return self._config.decimal
        doubt = None
        for line, cells in self._split():
            for cell in cells if line >= self._first_line else ():
                if "," in cell or "." in cell:
                    point, comma = parse_numeral(cell, "."), parse_numeral(cell, ",")
                    if (point is None) != (comma is None):
                        return "." if comma is None else ","
                    if point is not None and ("," in cell or self.delimiter == ";"):
                        doubt = doubt or (line, clean(cell))
        if doubt:
            raise SeedError(
                f"{self.path}: line {doubt[0]}: {doubt[1]!r} could have a decimal mark or a "
                'thousands separator; set [seeds] decimal to "." or ","'
            )
        return "."

    def _open(self) -> str:
        """Prepare for `_split`, and return the delimiter."""
        self._text = TextFile(self.path)
        return self._config.delimiter or find_delimiter(self._text)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _checked(self, row: Row) -> Row:
        line, cells = row
        if len(cells) != self.width:
            raise SeedError(
                f"{self.path}: line {line} has {len(cells)} columns, but the table has {self.width}"
            )
        return row

    def _split(self) -> Iterator[Row]:
        reader = split_lines(self._text.lines(), self.delimiter)
        try:
            for line, cells in reader:
                if any(map(str.strip, cells)) and not (line == 1 and cells[0][:4] == "sep="):
                    yield line, cells
        except csv.Error as error:
            raise SeedError(f"{self.path}: not a table; is a quote left open? ({error})") from None

    def _find_start(self, sample: list[Row]) -> int:
        """Set the header, and give the number of the first line below it and any title."""
        body = [cells for _, cells in sample[len(sample) // 2 :] if len(cells) >= self.width]
        numeric = [
            column
            for column in range(0, self.width, 1 + self.width // _SAMPLE_COLUMNS)
            if 2 * sum(is_value(cells[column]) for cells in body) > len(body)
        ]
        above = list(itertools.takewhile(lambda row: not _is_data(row[1], numeric), sample))
        full = [
            row for row in above if count_filled(row[1]) >= max(self.width / 2, min(self.width, 2))
        ]
        if not numeric and full:  # all text, so only the header's own words can tell
            named = next((row for row in full[:4] if self._names_columns(row[1])), None)
            first, is_header = named or full[0], named is not None
        elif full:
            first = max(
                full[::-1] if self.width <= 2 else full, key=lambda row: count_filled(row[1])
            )
            is_header = True
        else:
            first = sample[len(above) % len(sample)]
            is_header = self._names_columns(first[1]) or _counts_columns(first[1], body)
            if is_header and self._config.header is None:
                self._note(
                    f"Line {first[0]} of {self.path.name} was read as the header; "
                    "set [seeds] header = false if it is data."
                )
        if first is not sample[0]:
            self._note(f"The text above line {first[0]} of {self.path.name} was skipped.")
        if not (is_header if self._config.header is None else self._config.header):
            return first[0]
        names = [clean(cell) for cell in first[1]]
        if names[0].startswith("#") and names[0] != "#":  # as numpy.savetxt writes it
            names = names[0][1:].split(None, 0) + names[1:]
        elif names[0] == "#" and len(names) > self.width:
            del names[0]
        while len(names) > self.width and not names[-1]:
            names.pop()
        if len(names) == self.width - 1 and self.width > 2 and _has_row_names(body):
            names.insert(0, "")  # as R writes it
        if len(names) != self.width:
            raise SeedError(
                f"{self.path}: the header on line {first[0]} has {len(names)} columns, "
                f"but the rows have {self.width}"
            )
        self.header = tuple(names)
        return first[0] + 1

    def _names_columns(self, cells: list[str]) -> bool:
        asked = [self._config.label_column, self._config.id_column, *self._names]
        words = {*ID_NAMES, *LABEL_NAMES, *(fold(name) for name in asked if name)} - {"", "y"}
        return any(fold(cell) in words and not is_value(cell) for cell in cells)


def _is_comment(cells: list[str], fits: bool) -> bool:
    """An id such as #12 or a cell such as #N/A starts with the same sign."""
    opening = cells[0]
    is_prose = opening == "#" or opening.startswith(("# ", "##"))
    return (is_prose and not (fits and any(map(is_value, cells)))) or (
        opening.startswith("#") and len(cells) == 1 and not fits
    )


def _extent(cells: list[str]) -> tuple[int, int]:
    filled = [index for index, cell in enumerate(cells) if cell.strip()]
    return filled[0], filled[-1] + 1


def _is_data(cells: list[str], numeric: list[int]) -> bool:
    """Whether a row has numbers, or gaps, where the rows below have numbers."""
    found = [cells[column] for column in numeric if column < len(cells) and cells[column].strip()]
    if cells and cells[0].startswith("#") and not all(map(is_value, found)):
        return False
    numbers = sum(is_value(cell) or is_missing(cell) for cell in found)
    is_caption = len(numeric) > 4 and count_filled(cells) <= 2 and not is_value("".join(cells[:1]))
    return bool(found) and 2 * numbers >= len(found) and not is_caption


def _counts_columns(cells: list[str], body: list[list[str]]) -> bool:
    """Whether a row is the 0, 1, 2, ... that pandas writes above unnamed columns."""
    numbers = [cell for cell in map(clean, cells) if cell]
    if len(numbers) < 2 or numbers != [str(index) for index in range(len(numbers))]:
        return False
    if not body or not cells[0].strip():
        return True
    if all(cell.strip().isdigit() for cell in body[-1]):
        return len(numbers) >= 8
    return True


def _has_row_names(body: list[list[str]]) -> bool:
    firsts = [clean(cells[0]) for cells in body]
    if not all(map(is_count, firsts)):
        return not any(map(is_value, firsts))
    return all(int(after) == int(before) + 1 for before, after in itertools.pairwise(firsts))
