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
    # The same for a whole batch, where that is quicker, and nothing is random or moves.
    at_once: Callable[[Array], Array] | None = None

    def apply(self, seeds: Array, indices: Array) -> tuple[Array, Array | None]:
        """The changed seeds and their motions. A seed changes alike in whatever batch it comes."""
        if self.at_once:
            return self.at_once(seeds), None
        keys = np.empty((len(indices), 1 + len(name := self.name.encode())), np.uint32)
        keys[:, 0], keys[:, 1:] = indices, list(name)  # a generator reads lists far more slowly
        changed = [
            self.change(seed, np.random.default_rng(key))
            for seed, key in zip(seeds, keys, strict=True)
        ]
        motions = [each.motion for each in changed if each.motion is not None]
        return np.stack([each.value for each in changed]), np.stack(motions) if motions else None


# For a batch of seeds: the name of each slice, and which of the seeds are in it. Slices may
# overlap, and one that is left out has none of the batch's seeds.
Slicer = Callable[[Array], dict[str, Array]]


def either_sign(rng: np.random.Generator) -> int:
    return 1 if rng.random() < 0.5 else -1
