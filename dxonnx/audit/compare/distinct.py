"""Count the seeds that differ from each other. One that is repeated shows nothing new."""

import hashlib

from dxonnx.portable.arrays import Array

# Seeds that are remembered, in about 2 MB. Later ones are held against those, but not each other.
_REMEMBERED = 2**14


class Distinct:
    def __init__(self) -> None:
        self.count = 0
        self._seen: set[bytes] = set()

    def add(self, seeds: Array) -> None:
        for row in range(len(seeds)):
            seed = seeds[row : row + 1]
            content = repr(seed.tolist()).encode() if seed.dtype.hasobject else seed.tobytes()
            if (digest := hashlib.sha256(content).digest()) not in self._seen:
                self.count += 1
                if len(self._seen) < _REMEMBERED:
                    self._seen.add(digest)
