"""What every everyday change offers, and the way in which a kind of input slices its seeds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dxonnx.portable.arrays import Array


class Changed(NamedTuple):
    """One valid input of the space, in its `dtype`."""

    value: Array
    motion: Array | None = None  # if it moved: a 2 x 3 matrix, as in `Constraint.motion`


@dataclass(frozen=True)
class EverydayChange:
    """A change that real inputs undergo, and that should leave their true answer alone."""

    name: str  # one word, for tables and JSON
    summary: str  # the change and its size, in a few words
    change: Callable[[Array, np.random.Generator], Changed]  # of one seed, which it leaves intact

    def apply(self, seeds: Array, indices: Array) -> tuple[Array, Array | None]:
        """The changed seeds and their motions. A seed changes alike in whatever batch it comes."""
        changed = [
            self.change(seed, np.random.default_rng([index, *self.name.encode()]))
            for seed, index in zip(seeds, indices.tolist(), strict=True)
        ]
        motions = [each.motion for each in changed if each.motion is not None]
        return np.stack([each.value for each in changed]), np.stack(motions) if motions else None


# For a batch of seeds: the name of each slice, and which of the seeds are in it. Slices may
# overlap, and one that is left out has none of the batch's seeds.
Slicer = Callable[[Array], dict[str, Array]]


def either_sign(rng: np.random.Generator) -> int:
    return 1 if rng.random() < 0.5 else -1
