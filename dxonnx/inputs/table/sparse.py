"""Seeds in a SciPy sparse .npz file, made dense a batch at a time."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.inputs.table.roles import check_width
from dxonnx.inputs.table.rules import bounded_space, measured
from dxonnx.io.arrays.formats import Header, open_npz_array
from dxonnx.io.arrays.stored import StoredArray, check_unpacked
from dxonnx.io.arrays.survey import Survey
from dxonnx.portable.arrays import Array

MAX_SIDE = 50_000_000
_ROWS_PER_BLOCK = 1024
_INDEX_KEYS = {"indices", "indptr", "row", "col", "coords", "offsets"}
_FORMATS = ("csr", "csc", "coo", "bsr", "dia")  # those that scipy.sparse.save_npz writes


def is_sparse(headers: dict[str, Header]) -> bool:
    return {"format", "shape", "data"} <= headers.keys()


class SparseSeeds(Seeds):
    def __init__(self, path: Path, headers: dict[str, Header], hint: SeedHint) -> None:
        self.path = path
        shape = open_npz_array(path, "shape")[:3].tolist()
        if len(shape) != 2 or not all(type(n) is int and 0 < n <= MAX_SIDE for n in shape):
            raise SeedError(
                f"{path}: a sparse table needs 1 to {MAX_SIDE:,} rows and columns, not {shape}"
            )
        count, self._width = shape
        check_width(path, self._width, hint)
        self._starts, self._columns, self._values = _compressed_rows(path, headers)
        if not (
            self._starts.shape == (count + 1,)
            and self._starts.dtype.kind == self._columns.dtype.kind == "i"
            and self._values.dtype.kind in "biuf"
            and self._columns.shape == self._values.shape == (self._starts[-1],)
            and self._starts[0] == 0
            and _is_sorted(self._starts)
        ):
            raise SeedError(f"{path}: not a valid sparse table of real numbers")
        space = bounded_space(self._survey(count), self._width)
        if space.low.ndim:
            starts = range(0, count, _ROWS_PER_BLOCK)
            entries = (self._entries(start, start + _ROWS_PER_BLOCK)[1:] for start in starts)
            single = self._values.dtype == np.float32
            space = measured(space, entries, np.full(self._width, count), single)
        super().__init__(path, space, count)

    def _entries(self, start: int, stop: int) -> tuple[Array, Array, Array]:
        """Row (from `start`), column and value of the entries, in order, with repeats summed."""
        starts = self._starts[start : stop + 1]
        span = slice(int(starts[0]), int(starts[-1]))
        columns = self._columns[span]
        if len(columns) and not 0 <= columns.min() <= columns.max() < self._width:
            raise SeedError(f"{self.path}: has entries outside its {self._width} columns")
        rows = np.arange(len(starts) - 1).repeat(np.diff(starts))
        places, inverse = np.unique(rows * self._width + columns, return_inverse=True)
        values = np.bincount(inverse, self._values[span].astype(np.float64), len(places))
        return places // self._width, places % self._width, values

    def _survey(self, count: int) -> Survey:
        low, high = np.full(self._width, np.inf), np.full(self._width, -np.inf)
        whole, entries = np.ones(self._width, bool), np.zeros(self._width, np.int64)
        for start in range(0, count, _ROWS_PER_BLOCK):
            rows, columns, values = self._entries(start, start + _ROWS_PER_BLOCK)
            for bad in np.flatnonzero(~np.isfinite(values))[:1]:
                raise SeedError(
                    f"{self.path}: seed {start + rows[bad]} holds {values[bad]} at column "
                    f"{columns[bad]}; every value must be a finite number"
                )
            np.minimum.at(low, columns, values)
            np.maximum.at(high, columns, values)
            np.add.at(entries, columns, 1)
            whole[columns[values != np.rint(values)]] = False
        has_zero = entries < count
        low[has_zero], high[has_zero] = low[has_zero].clip(max=0), high[has_zero].clip(min=0)
        return Survey(low, high, whole)

    def _read(self, start: int, stop: int) -> SeedBatch:
        rows, columns, values = self._entries(start, stop)
        dense = np.zeros((stop - start, self._width))
        dense[rows, columns] = values
        return SeedBatch(np.arange(start, stop), dense)

    def _content(self) -> Iterator[bytes]:
        for start in range(0, len(self), _ROWS_PER_BLOCK):
            for part in self._entries(start, start + _ROWS_PER_BLOCK):
                yield part.tobytes()


def _compressed_rows(
    path: Path, headers: dict[str, Header]
) -> tuple[Array, Array | StoredArray, Array | StoredArray]:
    """The three arrays of the CSR format. Only a file in that format can stay on disk."""
    stated = open_npz_array(path, "format")[:2].tolist()
    form = next((name for name in _FORMATS if stated in ([name], [name.encode()])), None)
    if form is None:
        raise SeedError(
            f"{path}: not a valid sparse table: its format is not one of {', '.join(_FORMATS)}"
        )
    if form == "csr" and {"indptr", "indices"} <= headers.keys():
        starts = open_npz_array(path, "indptr")[:]
        return starts, open_npz_array(path, "indices"), open_npz_array(path, "data")
    for key in headers.keys() & _INDEX_KEYS:  # SciPy would round them, or let them wrap
        if headers[key].dtype.kind not in "iu":
            raise SeedError(f"{path}: not a valid sparse table: {key!r} must hold whole numbers")
    import scipy.sparse  # slow to import, and seldom needed

    check_unpacked(path, sum(math.prod(h.shape) * h.dtype.itemsize for h in headers.values()))
    try:
        matrix = scipy.sparse.load_npz(path)
        _check_indices(matrix)
        matrix = matrix.tocsr()
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError):
        raise SeedError(
            f"{path}: not a valid sparse table: its arrays do not make a {form} matrix of its shape"
        ) from None
    return matrix.indptr, matrix.indices, matrix.data


def _check_indices(matrix: Any) -> None:
    """SciPy's conversions trust the indices, and crash on some that its own check lets by."""
    if hasattr(matrix, "indptr"):
        matrix.check_format()
        blocks = zip(matrix.shape, getattr(matrix, "blocksize", (1, 1)), strict=True)
        if not _is_sorted(matrix.indptr) or any(side % block for side, block in blocks):
            raise ValueError("its indices do not fit its shape")
    if any(not -MAX_SIDE <= offset <= MAX_SIDE for offset in getattr(matrix, "offsets", ())):
        raise ValueError("a diagonal lies outside it")


def _is_sorted(values: Array) -> bool:
    return bool((values[1:] >= values[:-1]).all())
