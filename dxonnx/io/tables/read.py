"""Read a table in any format: delimited text, a workbook, Parquet, or the arrays of an .npz."""

from collections.abc import Sequence
from pathlib import Path

from dxonnx.core.config import SeedsConfig
from dxonnx.io.arrays.formats import first_bytes, open_npz_array
from dxonnx.io.tables.frame import Form, framed
from dxonnx.io.tables.parquet import is_parquet, read_parquet
from dxonnx.io.tables.split import split_text
from dxonnx.io.tables.table import SAMPLE_ROWS, Table
from dxonnx.io.tables.workbook import is_workbook, read_workbook
from dxonnx.io.text import decode_cell, read_start

_BYTES_READ_WHOLE = 2**24  # it takes under a second, and gives each column its whole range


def read_table(
    path: Path,
    config: SeedsConfig,
    names: Sequence[str] = (),
    *,
    is_prose: bool = False,
    needed: int | None = None,
) -> Table:
    """`names` are some that its header may have. Of a large file, `needed` rows may be all read."""
    start, form = first_bytes(path), Form(config, names, is_prose)
    if is_parquet(start):
        return read_parquet(path, config.encoding, needed)
    if is_workbook(path, start):
        return framed(read_workbook(path, config.key), form)
    text, is_partial = read_start(path, config.encoding, lines_needed(path, needed))
    sheet = split_text(path, text, form)
    del text
    table = framed(sheet, form)
    if is_partial and len(table) < (needed or 0):
        return read_table(path, config, names, is_prose=is_prose)
    table.is_partial = is_partial
    return table


def rows_needed(config: SeedsConfig) -> int | None:
    """Those up to the last chosen seed, unless a file of labels must match all of them."""
    return None if config.limit is None or config.labels else config.offset + config.limit


def lines_needed(path: Path, rows: int | None) -> int | None:
    is_small = path.stat().st_size <= _BYTES_READ_WHOLE
    return None if rows is None or is_small else rows + SAMPLE_ROWS


def npz_table(path: Path, keys: Sequence[str], encoding: str | None = None) -> Table:
    """The table whose columns are these arrays of an .npz file."""
    arrays = (open_npz_array(path, key)[:].ravel() for key in keys)
    columns = [
        [decode_cell(path, cell, encoding) for cell in values.tolist()]
        if values.dtype.kind == "S"
        else [cell.encode(errors="replace").decode() for cell in values.astype(str).tolist()]
        for values in arrays
    ]
    return Table.of_columns(path, columns, header=tuple(keys), stated_decimal=".")
