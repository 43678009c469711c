"""Open a table in any format: delimited text, a workbook, Parquet, or the arrays of an .npz."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.io.arrays.formats import first_bytes, open_npz_array
from dxonnx.io.tables.delimited import Row, first_rows
from dxonnx.io.tables.names import LABEL_NAMES, fold
from dxonnx.io.tables.parquet import ParquetFile, is_parquet
from dxonnx.io.tables.sheet import Sheet
from dxonnx.io.tables.workbook import is_workbook, read_workbook
from dxonnx.portable.arrays import Array

_ROWS_AT_ONCE = 4096
# Under --limit, a Parquet file of more cells than take some seconds is read only in part: far
# enough for the chosen rows, and for a fair idea of each column's range.
_CELLS_READ_WHOLE, _FEWEST_CELLS = 2**22, 2**18

Blocks = Callable[[], Iterator[list[list[str]]]]  # some rows at a time, as cells per column


def open_sheet(path: Path, config: SeedsConfig, names: Sequence[str] = ()) -> Sheet:
    """A table with all its columns. `names` are some that its header may have."""
    start = first_bytes(path)
    if is_parquet(start):
        file = ParquetFile(path)
        return ColumnSheet(path, file.names, partial(file.blocks, range(len(file.names))))
    return (Worksheet if is_workbook(path, start) else Sheet)(path, config, names)


def open_seed_sheet(path: Path, config: SeedsConfig, names: Sequence[str]) -> Sheet:
    """A table without the columns that its format shows to be no features.

    `names` are the columns that the models ask for. A data frame's index names the rows.
    """
    if not is_parquet(first_bytes(path)):
        return open_sheet(path, config, names)
    file = ParquetFile(path)
    folded = [fold(name) for name in file.names]
    features = set(map(fold, (*names, *config.columns)))
    roles = {fold(name) for name in (config.label_column, config.id_column) if name}
    nested = [at for at in file.nested if folded[at] not in (*roles, *LABEL_NAMES)]
    for at in nested:
        if folded[at] in features or not features:
            raise SeedError(
                f"{path}: each cell of the column {file.names[at]!r} holds several values. Give "
                "each a column of its own, or list the features under [seeds] columns"
            )
    index = [at for at in file.index if folded[at] not in features | roles]
    kept = [at for at in range(len(folded)) if at not in (*index, *nested)]
    whole, file.rows = file.rows, _rows_to_read(file, config)
    sheet = ColumnSheet(path, [file.names[at] for at in kept], partial(file.blocks, kept))
    if file.rows < whole:
        sheet.notes.append(
            f"Only the first {file.rows:,} of the {whole:,} rows of {path.name} were read, so the "
            "columns' ranges are those of these rows."
        )
    if index:
        sheet.row_names = list(map(" ".join, zip(*file.whole(index), strict=True)))
        sheet.notes.append(f"The index of {path.name} was taken as the ids, not as a feature.")
    return sheet


def _rows_to_read(file: ParquetFile, config: SeedsConfig) -> int:
    """Text is read whole, since the code of one category depends on all the others. So is a table
    that a file of labels must match."""
    width = len(file.names)
    is_small = file.rows * width <= _CELLS_READ_WHOLE
    if is_small or config.limit is None or config.labels or not file.is_numeric:
        return file.rows
    return min(file.rows, max(config.offset + config.limit, _FEWEST_CELLS // width))


def npz_sheet(path: Path, keys: Sequence[str]) -> Sheet:
    """The table whose columns are these arrays of an .npz file."""
    arrays = [open_npz_array(path, key) for key in keys]

    def blocks() -> Iterator[list[list[str]]]:
        for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
            yield [array_cells(array[start : start + _ROWS_AT_ONCE]) for array in arrays]

    return ColumnSheet(path, keys, blocks)


class ColumnSheet(Sheet):
    """Its format names the columns and holds nothing else, so there is nothing to work out."""

    unit = "row"
    decimal = "."

    def __init__(self, path: Path, header: Sequence[str], blocks: Blocks) -> None:
        self.path, self.header, self.width, self._blocks = path, tuple(header), len(header), blocks
        self.notes, self.delimiter = [], "\t"
        self.sample = [cells for _, cells in first_rows(self.rows())]
        if not self.sample:
            raise SeedError(f"{path}: holds no rows")

    def rows(self) -> Iterator[Row]:
        rows = itertools.chain.from_iterable(zip(*block, strict=True) for block in self._blocks())
        return enumerate(map(list, rows), 1)


class Worksheet(Sheet):
    """One sheet of a workbook, which may have titles and totals as a CSV file may."""

    unit = "row"

    def _open(self) -> str:
        self._rows, self.notes = read_workbook(self.path, self._config.key)
        return "\t"

    def _split(self) -> Iterator[Row]:
        return iter(self._rows)


def array_cells(values: Array) -> list[str]:
    if values.dtype.kind == "S":
        return [value.decode(errors="replace") for value in values.ravel().tolist()]
    return values.ravel().astype(str).tolist()
