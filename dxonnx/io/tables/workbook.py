"""Excel and OpenDocument workbooks, through calamine. Every cell comes as text."""

from pathlib import Path
from typing import Any

from dxonnx.core.config import did_you_mean
from dxonnx.core.errors import SeedError
from dxonnx.io.arrays.formats import ZIP_MAGIC
from dxonnx.io.tables.error_cells import error_cells
from dxonnx.io.tables.parquet import MAX_CELLS
from dxonnx.io.tables.table import Table

_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"


def is_workbook(path: Path, start: bytes) -> bool:
    return start.startswith((*ZIP_MAGIC, _OLD_EXCEL_MAGIC)) and path.suffix.lower() in _SUFFIXES


def read_workbook(path: Path, asked: str | None) -> Table:
    """The `asked` sheet, or else the largest visible one. A formula gives its last value."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise SeedError(
            f"{path}: is a workbook, which needs the extra dxonnx[tables]. Install it with: "
            "pip install python-calamine"
        ) from None
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        if asked is not None and asked not in book.sheet_names:
            hint = did_you_mean(asked, book.sheet_names)
            raise SeedError(f"{path}: has no sheet {asked!r}, only {book.sheet_names}.{hint}")
        shown = calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet
        names = [each.name for each in book.sheets_metadata if (each.visible, each.typ) == shown]
        wanted = [asked] if asked else names
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted]
        sheet = _only_table(path, [sheet for sheet in sheets if sheet.height])
        values = sheet.to_python(skip_empty_area=False)
        for row, column, error in error_cells(path, sheet.name):
            if (row + 1) * (column + 1) > MAX_CELLS:
                raise ValueError(f"it has {error} in row {row + 1}, far from the table")
            values += [[] for _ in range(len(values), row + 1)]  # calamine may trim what is empty
            values[row] += [""] * (column + 1 - len(values[row]))
            values[row][column] = error
    except (calamine.CalamineError, ValueError, OverflowError, LookupError, SyntaxError) as error:
        raise SeedError(f"{path}: cannot be read as a workbook: {error}") from None
    # Excel itself shows 15 digits, and the rest is noise from its formulas.
    width = max(map(len, values), default=0)
    rows = [
        [f"{v:.15g}" if isinstance(v, float) else str(v) for v in row] + [""] * (width - len(row))
        for row in values
    ]
    table = Table.of_rows(path, [(rows, range(1, len(rows) + 1))], width)
    if len(sheets) > 1:
        table.notes.append(f"Of {path.name}, {sheet.name!r} was read; [seeds] key names another.")
    return table


def _only_table(path: Path, sheets: list[Any]) -> Any:
    """A sheet of notes is narrow. Another of the table's own width could as well be the seeds."""
    if not sheets:
        raise SeedError(f"{path}: holds no rows")
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    alike = [
        sheet.name
        for sheet in sheets
        if sheet.width == largest.width
        and (sheet.width > 2 or sheet.to_python(nrows=1) == largest.to_python(nrows=1))
        and (sheet.height > 1 or sheet is largest)
    ]
    if len(alike) > 1:
        raise SeedError(
            f"{path}: the sheets {', '.join(map(repr, alike))} hold tables of one form. Choose "
            f'one, as in [seeds] key = "{alike[0]}"'
        )
    return largest
