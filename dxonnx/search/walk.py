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
        return replace(self, **{each.name: getattr(self, each.name)[keep] for each in fields(self)})

    @staticmethod
    def join(walks: Sequence["Walk"]) -> "Walk":
        names = [each.name for each in fields(Walk)]
        return Walk(*(np.concatenate([getattr(walk, name) for walk in walks]) for name in names))
