"""An error cell is refused in every format of workbook, and an empty one stays a gap."""

import struct
import zipfile

import numpy as np
import pytest

from dxonnx.core.errors import SeedError
from tests.inputs.support import opened, values

pytest.importorskip("python_calamine")
ERROR = "#DIV/0!"


def as_ods(path, rows):
    def cell(value):
        if value is None:
            return "<table:table-cell/>"
        kind = 'office:value-type="string" office:string-value="" calcext:value-type="error"'
        if value != ERROR:
            kind = f'office:value-type="float" office:value="{value}"'
        return f"<table:table-cell {kind}><text:p>{value}</text:p></table:table-cell>"

    names = " ".join(
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"'
        for each in ("office", "table", "text", "calcext")
    )
    cells = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {names}><office:body><office:spreadsheet>"
            f'<table:table table:name="s">{cells}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def as_xls(path, rows):
    pytest.importorskip("xlrd")
    book = pytest.importorskip("xlwt").Workbook()
    sheet = book.add_sheet("s")
    for row, cells in enumerate(rows):
        for column, value in enumerate(cells):
            if value == ERROR:
                sheet.row(row).set_cell_error(column, 7)
            elif value is not None:
                sheet.write(row, column, value)
    book.save(path)


def as_xlsb(path, rows):
    def record(kind, body=b""):
        start = [kind] if kind < 128 else [kind & 127 | 128, kind >> 7]
        return bytes([*start, len(body)]) + body

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheet = record(129) + record(148, struct.pack("<4I", 0, len(rows) - 1, 0, 1)) + record(145)
    for row, cells in enumerate(rows):
        sheet += record(0, struct.pack("<I13x", row))
        for column, value in enumerate(cells):
            if value == ERROR:
                sheet += record(3, struct.pack("<IIB", column, 0, 7))
            elif value is not None:
                sheet += record(5, struct.pack("<IId", column, 0, value))
    listed = record(156, bytes(8) + text("a") + text("s"))
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationship Id="a" Type="{office}/worksheet" Target="worksheets/s.bin"/>'
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("xl/workbook.bin", record(131) + listed + record(144) + record(132))
        book.writestr("xl/_rels/workbook.bin.rels", f"<Relationships>{link}</Relationships>")
        book.writestr("xl/worksheets/s.bin", sheet + record(146) + record(130))


@pytest.mark.parametrize("save", [as_ods, as_xls, as_xlsb])
def test_an_error_cell_is_no_gap_in_any_workbook(tmp_path, save):
    path = tmp_path / f"seeds.{save.__name__[3:]}"
    save(path, [[1.5, 2.5], [3.5, None], [5.5, 6.5], [7.5, 8.5]])
    np.testing.assert_array_equal(values(opened(path, (None, 2)))[1], [3.5, np.nan])
    save(path, [[1.5, 2.5], [3.5, ERROR], [5.5, 6.5], [7.5, 8.5]])
    with pytest.raises(SeedError, match="row 2, column 2: '#DIV/0!'"):
        opened(path, (None, 2))
