"""The rows of a table."""

import numpy as np

from dxonnx.spaces.base import Move, NumericSpace
from dxonnx.types import Array

_WIDE_ROW, _SPARSE_SHARE = 1000, 0.1


class TableSpace(NumericSpace):
    """A row is `float64`, so that large whole numbers stay exact."""

    kind = "table"
    default_constraints = ("features",)
    ranks = range(1, 2)
    dtypes = ("float64",)

    def column_name(self, index: int) -> str:
        return self.columns[index] if self.columns else str(index)

    def moves(self, seed: Array, value: Array) -> list[Move]:
        changed = np.flatnonzero(value != seed).tolist()
        return [(at, float(seed[at]), float(value[at])) for at in changed]

    def sparse_entries(self, seed: Array) -> list[tuple[int, float]] | None:
        filled = np.flatnonzero(seed)
        if len(seed) < _WIDE_ROW or len(filled) > _SPARSE_SHARE * len(seed):
            return None
        return list(zip(filled.tolist(), seed[filled].tolist(), strict=True))
