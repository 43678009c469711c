"""How alike the rows of a table are."""

from collections.abc import Iterable

import numpy as np

from dxonnx.inputs.base.similarity import ScaledDistance
from dxonnx.inputs.table.space import TableSpace
from dxonnx.portable.arrays import Array


class RowDistance(ScaledDistance):
    """Each category, and being empty, counts as a flag of its own, since codes have no order."""

    def __init__(self, space: TableSpace, batches: Iterable[Array]) -> None:
        self._space = space
        super().__init__(map(self._as_numbers, batches))

    def describe(self, batch: Array) -> Array:
        return super().describe(self._as_numbers(batch))

    def _as_numbers(self, rows: Array) -> Array:
        space, is_empty = self._space, np.isnan(rows)
        flags = [rows[:, [at]] == levels for at, levels in space.levels.items() if levels]
        numbers = np.delete(np.where(is_empty, space.centre, rows), list(space.levels), axis=1)
        return np.concatenate([numbers, is_empty[:, list(space.gaps)], *flags], axis=1)
