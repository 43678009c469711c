"""Cells such as #DIV/0! in a workbook. calamine gives them as empty, and they are no gaps."""

import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from dxonnx.core.errors import SeedError

Cells = Iterator[tuple[int, int, str]]  # the row, the column and the text of each

_ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!"}
_ERRORS |= {42: "#N/A"}
_UNKNOWN = "#ERROR!"
# The types of [MS-XLSB]'s records BrtRowHdr, BrtCellError, BrtFmlaError and BrtBundleSh.
_ROW, _ERROR_VALUE, _ERROR_FORMULA, _SHEET = 0, 3, 11, 156
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def error_cells(path: Path, sheet: str) -> Cells:
    if not zipfile.is_zipfile(path):
        yield from _in_xls(path, sheet)
        return
    with zipfile.ZipFile(path) as book:
        if "content.xml" in (parts := book.namelist()):
            yield from _in_ods(book.read("content.xml"), sheet)
        elif "xl/workbook.bin" in parts:
            yield from _in_xlsb(book, sheet)
        elif "xl/workbook.xml" in parts:
            yield from _in_xlsx(book, sheet)
        else:  # an .xls ends with the zip of its theme, if that is near enough to the end
            yield from _in_xls(path, sheet)


def _part(book: zipfile.ZipFile, suffix: str, link_id: str) -> bytes:
    links = ElementTree.fromstring(book.read(f"xl/_rels/workbook.{suffix}.rels"))
    target = {link.get("Id"): link.get("Target", "") for link in links}[link_id]
    return book.read(str(PurePosixPath("/xl", target))[1:])


def _in_xlsx(book: zipfile.ZipFile, name: str) -> Cells:
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    own = {key[-3:]: v for s in sheets if s.get("name") == name for key, v in s.items()}
    content = _part(book, "xml", own["}id"])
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


def _in_ods(content: bytes, name: str) -> Cells:
    if not re.search(rb"""value-type=["']error["']""", content):
        return
    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    sheet, row = {each.get(f"{_TABLE}name"): each for each in tables}[name], 0
    for cells in sheet.iter(f"{_TABLE}table-row"):
        height, column = int(cells.get(f"{_TABLE}number-rows-repeated", 1)), 0
        for cell in cells:
            width = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            if any(key.endswith("}value-type") and kind == "error" for key, kind in cell.items()):
                text = cell.findtext("{*}p") or _UNKNOWN
                for down, across in itertools.product(range(height), range(width)):
                    yield row + down, column + across, text
            column += width
        row += height


def _in_xlsb(book: zipfile.ZipFile, name: str) -> Cells:
    links = {}
    for kind, body in _records(book.read("xl/workbook.bin")):
        if kind == _SHEET:  # two numbers, then two strings that each start with their length
            end = 12 + 2 * int.from_bytes(body[8:12], "little")
            links[body[end + 4 :].decode("utf-16-le")] = body[12:end].decode("utf-16-le")
    row = 0
    for kind, body in _records(_part(book, "bin", links[name])):
        if kind == _ROW:
            row = int.from_bytes(body[:4], "little")
        elif kind in (_ERROR_VALUE, _ERROR_FORMULA):
            yield row, int.from_bytes(body[:4], "little"), _ERRORS.get(body[8], _UNKNOWN)


def _records(content: bytes) -> Iterator[tuple[int, bytes]]:
    """Each starts with its type and its size, in seven bits to a byte."""
    stream = io.BytesIO(content)

    def number() -> int:
        value = 0
        for shift in range(0, 28, 7):
            value |= ((byte := stream.read(1)[0]) & 127) << shift
            if byte < 128:
                break
        return value

    while stream.tell() < len(content):
        yield number(), stream.read(number())


def _in_xls(path: Path, name: str) -> Cells:
    try:
        import xlrd
    except ImportError:
        raise SeedError(
            f"{path}: is an .xls workbook, which needs the extra dxonnx[tables]. Save it as "
            ".xlsx, or install what is missing with: pip install xlrd"
        ) from None
    try:
        with xlrd.open_workbook(path, logfile=io.StringIO(), on_demand=True) as book:
            sheet = book.sheet_by_name(name)
    except Exception as error:  # a damaged file raises errors of many types
        raise ValueError(error) from None
    for row in range(sheet.nrows):
        for column, kind in enumerate(sheet.row_types(row)):
            if kind == xlrd.XL_CELL_ERROR:
                yield row, column, _ERRORS.get(sheet.cell_value(row, column), _UNKNOWN)
