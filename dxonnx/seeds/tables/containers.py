"""Tables that are not delimited text: workbooks, Parquet files, and arrays that are columns."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dxonnx.config import SeedsConfig, did_you_mean
from dxonnx.errors import SeedError
from dxonnx.seeds.arrays.formats import ZIP_MAGIC, first_bytes, npz_headers, open_npz_array
from dxonnx.seeds.tables.delimited import Row, some
from dxonnx.seeds.tables.parquet import PARQUET_MAGIC, ParquetFile, library
from dxonnx.seeds.tables.sheet import Sheet
from dxonnx.types import Array

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"
_ROWS_AT_ONCE = 4096

Blocks = Callable[[], Iterator[list[list[str]]]]  # some rows at a time, as cells per column


def is_container(path: Path, start: bytes) -> bool:
    """Whether a file that starts like this is a workbook or a Parquet file."""
    return _is_parquet(start) or (
        start.startswith((*ZIP_MAGIC, _OLD_EXCEL_MAGIC))
        and path.suffix.lower() in _WORKBOOK_SUFFIXES
    )


def open_sheet(path: Path, config: SeedsConfig, names: Sequence[str] = ()) -> Sheet:
    """The table in a file of any format. `names` are some that its header may have."""
    start = first_bytes(path)
    if _is_parquet(start):
        file = ParquetFile(path)
        header = ["" if name.startswith("__index_level_") else name for name in file.names]
        return ColumnSheet(path, header, file.blocks)
    return (Worksheet if is_container(path, start) else Sheet)(path, config, names)


def npz_sheet(path: Path, keys: Sequence[str]) -> Sheet:
    """The table whose columns are these arrays of an .npz file."""
    headers = npz_headers(path)
    arrays = [open_npz_array(path, key) for key in keys if key in headers]

    def blocks() -> Iterator[list[list[str]]]:
        for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
            yield [_array_cells(array[start : start + _ROWS_AT_ONCE]) for array in arrays]

    return ColumnSheet(path, keys, blocks)


class ColumnSheet(Sheet):
    """Its format names the columns and holds nothing else, so there is nothing to work out."""

    unit = "row"
    decimal = "."

    def __init__(self, path: Path, header: Sequence[str], blocks: Blocks) -> None:
        self.path, self.header, self.width, self._blocks = path, tuple(header), len(header), blocks
        self.notes, self.delimiter = [], "\t"
        self.sample = [cells for _, cells in some(self.rows())]
        if not self.sample:
            raise SeedError(f"{path}: holds no rows")

    def rows(self) -> Iterator[Row]:
        rows = itertools.chain.from_iterable(zip(*block, strict=True) for block in self._blocks())
        return enumerate(map(list, rows), 1)


class Worksheet(Sheet):
    """One sheet of a workbook, with the values that its formulas last had."""

    unit = "row"

    def _open(self) -> str:
        path, asked = self.path, self._config.key
        calamine = library("python_calamine", path, "a workbook")
        try:
            with path.open("rb") as file:
                book = calamine.CalamineWorkbook.from_filelike(file)
            if asked is not None and asked not in book.sheet_names:
                hint = did_you_mean(asked, book.sheet_names)
                raise SeedError(f"{path}: has no sheet {asked!r}, only {book.sheet_names}.{hint}")
            shown = calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet
            names = [
                each.name for each in book.sheets_metadata if (each.visible, each.typ) == shown
            ]
            sheets = [book.get_sheet_by_name(name) for name in ([asked] if asked else names)]
            sheets = [sheet for sheet in sheets if sheet.height]
            sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width, default=None)
            self._cells = sheet.to_python(skip_empty_area=False) if sheet else []
        except (calamine.CalamineError, ValueError, OverflowError) as error:
            raise SeedError(f"{path}: cannot be read as a workbook: {error}") from None
        if sheet and len(sheets) > 1:
            self.notes.append(
                f"The largest sheet of {path.name}, {sheet.name!r}, was read; [seeds] key names "
                "another."
            )
        return "\t"

    def _split(self) -> Iterator[Row]:
        for number, values in enumerate(self._cells, 1):
            # Excel itself shows 15 digits, and the rest is noise from its formulas.
            cells = [f"{v:.15g}" if isinstance(v, float) else str(v) for v in values]
            if any(map(str.strip, cells)):
                yield number, cells


def _is_parquet(start: bytes) -> bool:
    return start.startswith(PARQUET_MAGIC) and not start[4:5].decode("latin-1").isprintable()


def _array_cells(values: Array) -> list[str]:
    if values.dtype.kind == "S":
        return [value.decode(errors="replace") for value in values.ravel().tolist()]
    return values.ravel().astype(str).tolist()
