"""Parquet files, through pyarrow. Every cell comes as text, as it would in a CSV file."""

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dxonnx.core.errors import SeedError

INSTALL = "it is in the extra dxonnx[tables]. Install it with: pip install pyarrow python-calamine"
_CELLS_AT_ONCE = 2**18
# A small file can hold any number of rows, and each cell costs about a microsecond to read.
MAX_CELLS = 2**26


def library(name: str, path: Path, what: str) -> Any:
    """A module of the `tables` extra, which is needed because `path` is `what`."""
    try:
        return importlib.import_module(name)
    except ImportError:
        package = name.partition(".")[0].replace("_", "-")
        raise SeedError(f"{path}: is {what}, which needs {package}; {INSTALL}") from None


class ParquetFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._parquet = library("pyarrow.parquet", path, "a Parquet file")
        self._arrow = library("pyarrow", path, "a Parquet file")
        with self._opened() as file:
            schema = file.schema_arrow
            self.rows: int = file.metadata.num_rows  # to be read; a caller may lower it
            index = (schema.pandas_metadata or {}).get("index_columns", ())
        # The positions of the columns that were a data frame's index, and of those whose cells
        # are lists or records.
        self.index = [at for at, name in enumerate(schema.names) if name in index]
        self.nested = [at for at, t in enumerate(schema.types) if self._arrow.types.is_nested(t)]
        self.is_numeric = all(
            self._arrow.types.is_integer(t) or self._arrow.types.is_floating(t)
            for t in schema.types
        )
        self.names = ["" if name.startswith("__index_level_") else name for name in schema.names]

    def blocks(self, columns: Sequence[int]) -> Iterator[list[list[str]]]:
        """Some rows at a time, as a list of cells per column. A null is an empty cell."""
        if self.rows * len(columns) > MAX_CELLS:
            raise SeedError(
                f"{self.path}: reading {self.rows:,} rows would take "
                f"{self.rows * len(columns):,} cells. The limit is {MAX_CELLS:,}. Save fewer rows "
                "or, for seeds that are all numbers, give --limit"
            )
        left = self.rows
        size = max(1, _CELLS_AT_ONCE // max(1, len(self.names)))
        with self._opened() as file:
            for batch in file.iter_batches(size, use_threads=False):
                yield [self._cells(batch.column(at)[:left]) for at in columns]
                if (left := left - len(batch)) <= 0:
                    break

    def whole(self, columns: Sequence[int]) -> list[list[str]]:
        """All the cells of each of these columns."""
        found: list[list[str]] = [[] for _ in columns]
        for block in self.blocks(columns):
            for cells, more in zip(found, block, strict=True):
                cells += more
        return found

    def _cells(self, column: Any) -> list[str]:
        if not self._arrow.types.is_boolean(column.type):
            # This keeps the shortest digits of a float32, which Python's own floats would not.
            with contextlib.suppress(self._arrow.ArrowException):
                return column.cast(self._arrow.string()).fill_null("").to_pylist()
        return list(map(_cell, column.to_pylist()))

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with self.path.open("rb") as stream, self._parquet.ParquetFile(stream) as file:
                yield file
        except (self._arrow.ArrowException, OSError, ValueError, OverflowError) as error:
            cause = str(error).strip().partition("\n")[0][:200]
            raise SeedError(f"{self.path}: cannot be read as Parquet: {cause}") from None


def is_parquet(start: bytes) -> bool:
    """A text may open with the same four letters, but goes on with a printable character."""
    return start.startswith(b"PAR1") and not start[4:5].decode("latin-1").isprintable()


def _cell(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)
