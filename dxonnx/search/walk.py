"""The rows of a search that are still in play."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from dxonnx.inputs import Array


@dataclass
class Walk:
    """Inputs on their way towards an aim, each within a box. Indexing selects some of them."""

    rows: Array  # of the hunt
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

    def at(self, inputs: Array) -> "Walk":
        """The same rows, aims and boxes, somewhere else."""
        return Walk(self.rows, self.goals, self.low, self.high, inputs)

    @staticmethod
    def join(walks: Sequence["Walk"]) -> "Walk":
        names = [each.name for each in fields(Walk)]
        return Walk(*(np.concatenate([getattr(walk, name) for walk in walks]) for name in names))
