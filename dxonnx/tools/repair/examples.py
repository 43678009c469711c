"""Labelled inputs in any order, read when they are needed, so that a set may exceed memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from dxonnx.core.progress import Listener
from dxonnx.core.space import Space
from dxonnx.portable.arrays import Array
from dxonnx.tools.repair.case import Data, rows_per_batch

_CACHE_BYTES = 2**29

Reader = Callable[[int], Array | None]  # None for an input that cannot be read


@dataclass(frozen=True)
class Examples:
    space: Space
    read: Reader
    indices: Array  # what `read` takes
    labels: Array  # per index: a class, a value, or a row of values

    @classmethod
    def cached(cls, space: Space, read: Reader, indices: Array, labels: Array) -> "Examples":
        kept = _CACHE_BYTES // (space.size * space.dtype.itemsize)
        return cls(space, lru_cache(kept)(read), indices, labels)

    @classmethod
    def of(cls, data: Data, listener: Listener) -> "Examples":
        """The samples that have a label."""
        unreadable: set[int] = set()

        def read(index: int) -> Array | None:
            batch = data.source.read(index, index + 1)
            if batch.skipped and index not in unreadable:
                unreadable.add(index)
                listener.note(f"Skipped {batch.skipped[0][1]}")
            return None if batch.skipped else batch.values[0]

        return cls.cached(data.source.space, read, data.labelled, data.labels[data.labelled])

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Array | slice) -> "Examples":
        return replace(self, indices=self.indices[rows], labels=self.labels[rows])

    def load(self) -> tuple[Array, Array]:
        """The inputs that can be read, and their labels."""
        values = [self.read(index) for index in self.indices.tolist()]
        readable = np.array([value is not None for value in values], bool)
        inputs = np.array([value for value in values if value is not None], self.space.dtype)
        return inputs.reshape(-1, *self.space.shape), self.labels[readable]

    def batches(self) -> Iterator[tuple[Array, Array]]:
        size = rows_per_batch(self.space.size)
        for start in range(0, len(self), size):
            inputs, labels = self[start : start + size].load()
            if len(inputs):
                yield inputs, labels
