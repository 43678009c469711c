"""Parquet files. Every cell comes as text, and a categorical column keeps its order."""

import contextlib
from pathlib import Path
from typing import Any

from dxonnx.core.errors import SeedError
from dxonnx.io.tables.cells import clean
from dxonnx.io.tables.table import Table
from dxonnx.io.text import decode_cell

_CELLS_AT_ONCE = 2**18
MAX_CELLS = 2**26  # a small file can hold any number of rows
# Under --limit, a file of more cells than take a second is read only in part: far enough for the
# chosen rows, and for a fair idea of each column's range.
_CELLS_READ_WHOLE, _FEWEST_CELLS = 2**22, 2**18


def is_parquet(start: bytes) -> bool:
    """A text may open with the same four letters, but goes on with a printable character."""
    return start.startswith(b"PAR1") and not start[4:5].decode("latin-1").isprintable()


def read_parquet(path: Path, encoding: str | None, needed: int | None) -> Table:
    """`needed` is the number of rows that will do, if not all are wanted."""
    import pyarrow as pa
    import pyarrow.parquet

    try:
        with path.open("rb") as stream, pyarrow.parquet.ParquetFile(stream) as file:
            schema, whole = file.schema_arrow, file.metadata.num_rows
            rows, width = whole, max(1, len(schema))
            if needed is not None and whole * width > _CELLS_READ_WHOLE:
                rows = min(whole, max(needed, _FEWEST_CELLS // width))
            if rows * width > MAX_CELLS:
                raise SeedError(
                    f"{path}: reading {rows:,} rows would take {rows * width:,} cells. The limit "
                    f"is {MAX_CELLS:,}. Save fewer rows or, for seeds without categories, give "
                    "--limit"
                )
            batches, count = [], 0
            for batch in file.iter_batches(max(1, _CELLS_AT_ONCE // width), use_threads=False):
                batches.append(batch[: rows - count])
                if (count := count + len(batch)) >= rows:
                    break
        stored = pa.Table.from_batches(batches, schema).unify_dictionaries()
        texts = [_as_text(path, each.combine_chunks(), encoding) for each in stored.columns]
        categories = {
            at: [clean(str(each)) for each in _as_text(path, column.chunk(0).dictionary, encoding)]
            for at, column in enumerate(stored.columns)
            if pa.types.is_dictionary(column.type) and column.num_chunks
        }
        index = (schema.pandas_metadata or {}).get("index_columns", ())
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise SeedError(f"{path}: cannot be read as Parquet: {cause}") from None
    return Table.of_columns(
        path,
        texts,
        header=tuple("" if name.startswith("__index_level_") else name for name in schema.names),
        stated_decimal=".",
        categories=categories,
        index=[at for at, name in enumerate(schema.names) if name in index],
        nested=[at for at, kind in enumerate(schema.types) if pa.types.is_nested(kind)],
        is_partial=rows < whole,
    )


def _as_text(path: Path, column: Any, encoding: str | None) -> Any:
    import pyarrow as pa

    if not pa.types.is_boolean(column.type):
        # This keeps the shortest digits of a float32, which Python's own floats would not.
        with contextlib.suppress(pa.ArrowException):
            return column.cast(pa.large_string()).fill_null("")
    cells = ("" if cell is None else cell for cell in column.to_pylist())
    return [decode_cell(path, c, encoding) if isinstance(c, bytes) else str(c) for c in cells]
