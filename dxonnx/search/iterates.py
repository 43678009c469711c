"""The current points of an iterative method, for the rows that are still in play."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from dxonnx.portable.arrays import Array


@dataclass
class Iterates:
    """Inputs on their way towards a target, each within a box. Indexing selects some of them."""

    rows: Array  # of the search state
    goals: Array
    low: Array
    high: Array
    inputs: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, keep: Array) -> Self:
        if keep.dtype == bool and keep.all():
            return replace(self)
        return replace(self, **{name: values[keep] for name, values in vars(self).items()})

    def at(self, inputs: Array) -> "Iterates":
        """The same rows, goals and boxes, somewhere else."""
        return Iterates(self.rows, self.goals, self.low, self.high, inputs)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        names = [each.name for each in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


@dataclass
class Segments(Iterates):
    """Straight lines from `inputs`, where all models keep their answer, to where none does."""

    beyond: Array
    ends: Array  # per row, the loss at the near end and at the far one; NaN if it is not known
