"""A table of any format, as Arrow columns of text. pyarrow is imported only once one is read."""

import contextlib
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.io.tables.cells import clean, is_value, parse_column, parse_numeral, unit_of
from dxonnx.portable.arrays import Array

SAMPLE_ROWS = 60  # enough to show a table's form
_CELLS_AT_ONCE = 2**18  # short columns are parsed together, since each call has its cost


@dataclass
class Table:
    path: Path
    data: Any  # a pyarrow.Table of strings, without nulls
    lines: Array  # where each row is in the file, from 1
    header: tuple[str, ...] = ()
    delimiter: str = ""  # of a text file
    stated_decimal: str | None = None
    notes: list[str] = field(default_factory=list)
    categories: Mapping[int, Sequence[str]] = field(default_factory=dict)  # as the file stores them
    index: Sequence[int] = ()  # the columns that were a data frame's index
    nested: Sequence[int] = ()  # those whose cells are lists or records
    is_partial: bool = False  # whether the file has more rows

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def width(self) -> int:
        return int(self.data.num_columns)

    @cached_property
    def sample(self) -> list[list[str]]:
        return self.rows(range(min(len(self), SAMPLE_ROWS)))

    def rows(self, chosen: Iterable[int]) -> list[list[str]]:
        is_run = isinstance(chosen, range) and chosen.step == 1
        rows = np.fromiter(chosen, int)
        part = self.data[rows[0] : rows[-1] + 1] if is_run and len(rows) else self.data.take(rows)
        return [list(row) for row in zip(*(c.to_pylist() for c in part.columns), strict=True)]

    def select(self, columns: Sequence[int]) -> "Table":
        return replace(
            self,
            data=self.data.select(columns),
            header=tuple(self.header[at] for at in columns if self.header),
            categories={
                place: self.categories[at]
                for place, at in enumerate(columns)
                if at in self.categories
            },
        )

    def cells(self, column: int) -> list[str]:
        """Exactly as they are written."""
        return list(self.data.column(column).to_pylist())

    def distinct(self, column: int) -> tuple[list[str], Array]:
        """The column's different cells, trimmed, and which of them each row has."""
        coded = self.data.column(column).combine_chunks().dictionary_encode()
        words = [unicodedata.normalize("NFC", clean(c)) for c in coded.dictionary.to_pylist()]
        return words, coded.indices.to_numpy()

    def words(self, column: int) -> list[str]:
        words, codes = self.distinct(column)
        return [words[code] for code in codes.tolist()]

    def labels(self, column: int) -> list[str]:
        """As words, except that a number in a local spelling gets the plain one."""
        words, codes = self.distinct(column)
        for at, word in enumerate(words):
            if not word.isalnum() and is_value(word):
                number = parse_numeral(word, self.decimal if "." in word or "," in word else ".")
                words[at] = word if number is None else repr(number).removesuffix(".0")
        return [words[code] for code in codes.tolist()]

    def numbers(self, columns: Sequence[int]) -> Iterator[Array]:
        """Each column, with NaN for a gap. Any other cell that is no finite number is refused."""
        step = max(1, _CELLS_AT_ONCE // max(1, len(self)))
        for start in range(0, len(columns), step):
            yield from self._numbers(columns[start : start + step])

    def _numbers(self, columns: Sequence[int]) -> Iterable[Array]:
        import pyarrow as pa
        import pyarrow.compute as pc

        chunks = [chunk for at in columns for chunk in self.data.column(at).chunks]
        cells = pc.ascii_trim_whitespace(pa.chunked_array(chunks, pa.string()).combine_chunks())
        has_point, has_comma = (pc.any(pc.match_substring(cells, mark)).as_py() for mark in ".,")
        decimal = self.decimal if has_point or has_comma else "."
        if not (has_comma if decimal == "." else has_point):
            plain = pc.replace_substring(cells, ",", ".") if has_comma else cells
            with contextlib.suppress(pa.ArrowInvalid):
                values = pc.if_else(pc.equal(plain, ""), "nan", plain).cast("double").to_numpy()
                if not np.isinf(values).any():
                    return list(values.reshape(len(columns), -1))
        if len(columns) > 1:
            return [values for at in columns for values in self._numbers([at])]
        return [self._spelled_numbers(columns[0], decimal)]

    def _spelled_numbers(self, column: int, decimal: str) -> Array:
        words, codes = self.distinct(column)
        numbers = parse_column(words, decimal)
        for code, (word, number) in enumerate(zip(words, numbers, strict=True)):
            if number is None or math.isinf(number):
                cause = "is not a finite number"
                if unit := unit_of(word):
                    cause = f"is not a plain number. Write it without {unit!r}, as in training"
                elif parse_numeral(word, decimal) is None and is_value(word) and not word.isalpha():
                    cause = f"does not have the decimal mark {decimal!r} of the other numbers"
                raise self.error(int(np.argmax(codes == code)), column, f"{word[:40]!r} {cause}")
        return np.array(numbers)[codes]

    @cached_property
    def decimal(self) -> str:
        """The decimal mark, from the first number that can be read in only one way."""
        if self.stated_decimal:
            return self.stated_decimal
        doubt = None
        for start in range(0, len(self), step := SAMPLE_ROWS):
            for row, cells in enumerate(self.rows(range(len(self))[start : start + step]), start):
                for cell in (cell for cell in cells if "," in cell or "." in cell):
                    point, comma = parse_numeral(cell, "."), parse_numeral(cell, ",")
                    if (point is None) != (comma is None):
                        return "." if comma is None else ","
                    if point is not None and ("," in cell or self.delimiter == ";"):
                        doubt = doubt or f"{self.place(row)}: {clean(cell)!r}"
        if doubt:
            raise SeedError(
                f"{self.path}: {doubt} could have a decimal mark or a thousands separator; "
                'set [seeds] decimal to "." or ","'
            )
        return "."

    def place(self, row: int) -> str:
        return f"{'line' if self.delimiter else 'row'} {self.lines[row]}"

    def error(self, row: int, column: int, cause: str) -> SeedError:
        name = f" ({self.header[column]:.60})" if self.header and self.header[column] else ""
        return SeedError(f"{self.path}: {self.place(row)}, column {column + 1}{name}: {cause}")


def arrow_table(columns: Iterable[Sequence[str]]) -> Any:
    import pyarrow as pa

    return pa.table({str(at): pa.array(cells, pa.string()) for at, cells in enumerate(columns)})
