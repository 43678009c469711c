"""A table of any format, as one Arrow array of text. pyarrow is imported only once one is read."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.io.tables.cells import clean, is_value, parse_column, parse_numeral, unit_of
from dxonnx.portable.arrays import Array

SAMPLE_ROWS = 60  # enough to show a table's form
_CELLS_AT_ONCE = 2**17  # more save calls, but each block is copied several times
_MOST_CHARACTERS = 2**29  # for Arrow's usual strings, which hold 2 GB together

Piece = tuple[Any, Sequence[int]]  # some rows, as lists in Python or Arrow, and their lines


@dataclass
class Table:
    """A cell lies in `data` at its row's start plus its column's offset. So a choice of rows or
    columns copies no text, and a wide table costs no more than a long one."""

    path: Path
    data: Any  # a pyarrow array of strings, without nulls
    starts: Array
    stops: Array  # per row; a short row's cells from there on are empty
    offsets: Array
    lines: Array  # where each row is in the file, from 1
    header: tuple[str, ...] = ()
    delimiter: str = ""  # of a text file
    stated_decimal: str | None = None
    notes: list[str] = field(default_factory=list)
    categories: Mapping[int, Sequence[str]] = field(default_factory=dict)  # as the file stores them
    index: Sequence[int] = ()  # the columns that were a data frame's index
    nested: Sequence[int] = ()  # those whose cells are lists or records
    is_partial: bool = False  # whether the file has more rows

    @classmethod
    def of_rows(cls, path: Path, pieces: Iterable[Piece], width: int, characters: int = 0) -> Self:
        """The rows need not be `width` long. Arrow's own joining would hold every cell twice."""
        import pyarrow as pa

        is_large = characters >= _MOST_CHARACTERS
        kind, place = (pa.large_string(), np.int64) if is_large else (pa.string(), np.int32)
        text, places = bytearray(), bytearray(place(0).tobytes())
        counts, lines = [np.zeros(1, int)], []
        for rows, own in pieces:
            rows = pa.array(rows, pa.list_(pa.string())) if isinstance(rows, list) else rows
            _, ends, content = rows.values.buffers()
            ends = np.frombuffer(ends, np.int32, len(rows.values) + 1)
            places += (ends[1:].astype(place) + len(text)).tobytes()
            text += content[: ends[-1]]
            counts.append(np.diff(rows.offsets))
            lines.append(np.array(own, int))
        edges = np.concatenate(counts).cumsum()
        data = pa.Array.from_buffers(kind, edges[-1], [None, *map(pa.py_buffer, (places, text))])
        return cls(path, data, edges[:-1], edges[1:], np.arange(width), np.concatenate(lines))

    @classmethod
    def of_columns(cls, path: Path, columns: Sequence[Any], **keys: Any) -> Self:
        """Each is a list or an Arrow array, of strings."""
        import pyarrow as pa

        kind, rows = pa.large_string(), np.arange(len(columns[0]) if columns else 0)
        parts = [pa.array(c, kind) if isinstance(c, list) else c.cast(kind) for c in columns]
        data = pa.concat_arrays(parts or [pa.array([], kind)])
        offsets = np.arange(len(columns)) * len(rows)
        return cls(path, data, rows, np.full(len(rows), len(data)), offsets, rows + 1, **keys)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def width(self) -> int:
        return len(self.offsets)

    @cached_property
    def sample(self) -> list[list[str]]:
        return self.rows(slice(SAMPLE_ROWS))

    def block(self, rows: Any, columns: Any) -> Any:
        """The cells that two NumPy indices choose, row after row, as an Arrow array."""
        import pyarrow as pa

        places = self.starts[rows, None] + self.offsets[columns]
        is_beyond = (places >= self.stops[rows, None]).ravel()
        return self.data.take(pa.array(places.ravel(), mask=is_beyond)).fill_null("")

    def rows(self, chosen: Any) -> list[list[str]]:
        cells = self.block(chosen, slice(None)).to_numpy(zero_copy_only=False)
        return list(cells.reshape(-1, max(self.width, 1)).tolist())

    def select(self, columns: Sequence[int]) -> "Table":
        return replace(
            self,
            offsets=self.offsets[list(columns)],
            header=tuple(self.header[at] for at in columns if self.header),
            categories={
                place: self.categories[at]
                for place, at in enumerate(columns)
                if at in self.categories
            },
        )

    def cells(self, column: int) -> list[str]:
        """Exactly as they are written."""
        return list(self.block(slice(None), [column]).to_pylist())

    def distinct(self, column: int) -> tuple[list[str], Array]:
        """The column's different cells, trimmed, and which of them each row has."""
        coded = self.block(slice(None), [column]).dictionary_encode()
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

    def numbers(self, columns: Sequence[int], known: Mapping[int, Array]) -> Iterator[Array]:
        """Blocks of rows, with NaN for a gap. Any other cell that is no finite number is refused.

        `known` has the numbers of some columns.
        """
        whole, chosen = dict(known), np.array(columns)
        step = max(1, _CELLS_AT_ONCE // len(columns))
        for start in range(0, len(self), step):
            rows = slice(start, start + step)
            block = np.empty((len(self.lines[rows]), len(columns)))
            waiting = [np.flatnonzero(~np.isin(chosen, list(whole)))]
            while waiting and len(places := waiting.pop()):
                if (values := self._plain_numbers(self.block(rows, chosen[places]))) is not None:
                    block[:, places] = values.reshape(len(block), -1)
                elif len(places) > 1:
                    waiting += reversed(np.array_split(places, 2))
                else:
                    whole[columns[places[0]]] = self.spelled_numbers(columns[places[0]])
            for place in np.flatnonzero(np.isin(chosen, list(whole))).tolist():
                block[:, place] = whole[columns[place]][rows]
            yield block

    def _plain_numbers(self, cells: Any) -> Array | None:
        import pyarrow as pa
        import pyarrow.compute as pc

        cells = pc.ascii_trim_whitespace(cells)
        has_point, has_comma = (pc.any(pc.match_substring(cells, mark)).as_py() for mark in ".,")
        if (has_point and self.decimal == ",") or (has_comma and self.decimal == "."):
            return None
        cells = pc.replace_substring(cells, ",", ".") if has_comma else cells
        try:
            values = pc.if_else(pc.equal(cells, ""), "nan", cells).cast("double").to_numpy()
        except pa.ArrowInvalid:
            return None
        return None if np.isinf(values).any() else values

    def spelled_numbers(self, column: int) -> Array:
        words, codes = self.distinct(column)
        decimal = self.decimal if any("." in word or "," in word for word in words) else "."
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
            for row, cells in enumerate(self.rows(slice(start, start + step)), start):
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
