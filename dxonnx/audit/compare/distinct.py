"""Count the seeds that differ from each other. One that is repeated shows nothing new."""

import hashlib
from collections.abc import Iterator

import numpy as np

from dxonnx.portable.arrays import Array

# Seeds that are remembered, in about 2 MB. Later ones are held against those, but not each other.
_REMEMBERED = 2**14


class Distinct:
    def __init__(self) -> None:
        self.count = 0
        self._seen: set[bytes] = set()

    def add(self, seeds: Array) -> None:
        for digest in digests(seeds):
            if digest not in self._seen:
                self.count += 1
                if len(self._seen) < _REMEMBERED:
                    self._seen.add(digest)

    def are_new(self, seeds: Array) -> Array:
        """For each seed, whether it differs from all that were added."""
        return np.array([digest not in self._seen for digest in digests(seeds)], bool)


def digests(seeds: Array) -> Iterator[bytes]:
    for row in range(len(seeds)):
        seed = seeds[row : row + 1]
        content = repr(seed.tolist()).encode() if seed.dtype.hasobject else seed.tobytes()
        yield hashlib.sha256(content).digest()
