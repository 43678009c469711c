"""Excel and OpenDocument workbooks, through calamine. Every cell comes as text."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import numpy as np

from dxonnx.core.config import did_you_mean
from dxonnx.core.errors import SeedError
from dxonnx.io.arrays.formats import ZIP_MAGIC
from dxonnx.io.tables.table import Table, arrow_table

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
        sheets = [book.get_sheet_by_name(name) for name in ([asked] if asked else names)]
        sheet = _only_table(path, [sheet for sheet in sheets if sheet.height])
        values = sheet.to_python(skip_empty_area=False)
        for row, column, error in _error_cells(path, sheet.name):
            values[row][column] = error
    except (calamine.CalamineError, ValueError, OverflowError, LookupError, SyntaxError) as error:
        raise SeedError(f"{path}: cannot be read as a workbook: {error}") from None
    # Excel itself shows 15 digits, and the rest is noise from its formulas.
    columns = zip(*values, strict=True)
    cells = ([f"{v:.15g}" if isinstance(v, float) else str(v) for v in each] for each in columns)
    table = Table(path, arrow_table(cells), np.arange(1, len(values) + 1))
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


def _error_cells(path: Path, name: str) -> Iterator[tuple[int, int, str]]:
    """The row, column and text of each cell such as #DIV/0!, which calamine gives as empty."""
    if path.suffix.lower() not in (".xlsx", ".xlsm") or not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as book:
        sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        own = {key[-3:]: v for s in sheets if s.get("name") == name for key, v in s.items()}
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        target = {link.get("Id"): link.get("Target", "") for link in links}[own["}id"]]
        content = book.read(str(PurePosixPath("/xl", target))[1:])
    if not re.search(rb"""\st=["']e["']""", content):
        return
    row = -1
    for cells in ElementTree.fromstring(content).iterfind(".//{*}row"):
        row, column = int(cells.get("r", row + 2)) - 1, 0
        for cell in cells:
            letters = cell.get("r", "").rstrip("0123456789")[::-1]
            column = sum((ord(c) - 64) * 26**at for at, c in enumerate(letters)) or column + 1
            if cell.get("t") == "e" and (text := cell.findtext("{*}v")):
                yield row, column - 1, text
