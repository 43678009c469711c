"""Excel and OpenDocument workbooks, through calamine. Every cell comes as text."""

from pathlib import Path

from dxonnx.core.config import did_you_mean
from dxonnx.core.errors import SeedError
from dxonnx.io.arrays.formats import ZIP_MAGIC
from dxonnx.io.tables.delimited import Row, count_filled
from dxonnx.io.tables.parquet import library

_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"


def is_workbook(path: Path, start: bytes) -> bool:
    return start.startswith((*ZIP_MAGIC, _OLD_EXCEL_MAGIC)) and path.suffix.lower() in _SUFFIXES


def read_workbook(path: Path, asked: str | None) -> tuple[list[Row], list[str]]:
    """The filled rows of the `asked` sheet, or else of the largest visible one, and any note.

    A formula gives the value that it last had.
    """
    calamine = library("python_calamine", path, "a workbook")
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        if asked is not None and asked not in book.sheet_names:
            hint = did_you_mean(asked, book.sheet_names)
            raise SeedError(f"{path}: has no sheet {asked!r}, only {book.sheet_names}.{hint}")
        shown = calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet
        names = [each.name for each in book.sheets_metadata if (each.visible, each.typ) == shown]
        sheets = [book.get_sheet_by_name(name) for name in ([asked] if asked else names)]
        sheets = [sheet for sheet in sheets if sheet.height]
        if not sheets:
            return [], []
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        values = sheet.to_python(skip_empty_area=False)
    except (calamine.CalamineError, ValueError, OverflowError) as error:
        raise SeedError(f"{path}: cannot be read as a workbook: {error}") from None
    # Excel itself shows 15 digits, and the rest is noise from its formulas.
    cells = ([f"{v:.15g}" if isinstance(v, float) else str(v) for v in row] for row in values)
    note = f"The largest sheet of {path.name}, {sheet.name!r}, was read; [seeds] key names another."
    return [row for row in enumerate(cells, 1) if count_filled(row[1])], [note] * (len(sheets) > 1)
