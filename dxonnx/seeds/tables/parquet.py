"""Parquet files, through pyarrow. Every cell comes as text, as it would in a CSV file."""

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dxonnx.errors import SeedError

PARQUET_MAGIC = b"PAR1"
INSTALL = "it is in the extra dxonnx[tables]. Install it with: pip install pyarrow python-calamine"
_CELLS_AT_ONCE = 2**18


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
            self.names: list[str] = file.schema_arrow.names
            # A data frame's index is stored among its columns.
            index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
            self.index = [name for name in index if name in self.names]

    def blocks(self, names: Sequence[str] | None = None) -> Iterator[list[list[str]]]:
        """Some rows at a time, as a list of cells per column. A null is an empty cell."""
        size = max(1, _CELLS_AT_ONCE // max(1, len(names or self.names)))
        with self._opened() as file:
            for batch in file.iter_batches(size, columns=names, use_threads=False):
                yield [self._cells(column) for column in batch.columns]

    def _cells(self, column: Any) -> list[str]:
        if not self._arrow.types.is_boolean(column.type):
            # This keeps the shortest digits of a float32, which Python's own floats would not.
            with contextlib.suppress(self._arrow.ArrowException):
                return column.cast(self._arrow.string()).fill_null("").to_pylist()
        return ["" if value is None else str(value) for value in column.to_pylist()]

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with self.path.open("rb") as stream, self._parquet.ParquetFile(stream) as file:
                yield file
        except (self._arrow.ArrowException, OSError, ValueError, OverflowError) as error:
            cause = str(error).strip().partition("\n")[0][:200]
            raise SeedError(f"{self.path}: cannot be read as Parquet: {cause}") from None


def read_parquet(path: Path, names: Sequence[str] | None = None) -> dict[str, list[str]]:
    """The cells of these columns, or of all of them."""
    file = ParquetFile(path)
    columns: dict[str, list[str]] = {name: [] for name in names or file.names}
    for block in file.blocks(list(columns)):
        for cells, more in zip(columns.values(), block, strict=False):
            cells += more
    return columns
