"""What every source of seeds offers."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.core.space import Space
from dxonnx.portable.arrays import Array


@dataclass
class SeedBatch:
    indices: Array  # positions in the whole source
    values: Array  # (len(indices), *space.shape)
    skipped: list[tuple[int, str]] = field(default_factory=list)  # (index, "name: cause")


@dataclass(frozen=True)
class AsGiven:
    """How the user holds one seed."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: int = 1  # by which its values were multiplied when they were read
    channels_first: bool = False


class Seeds(ABC):
    """A whole source of seeds, read a batch at a time."""

    resizable = False  # True for image files; arrays must fit at least one model
    are_files = False  # whether each seed is a file, which a list of labels can name

    def __init__(self, path: Path, space: Space, count: int) -> None:
        self.path = path
        self.space = space
        self.notes: list[str] = []  # decisions that the user should hear of
        self.names: Sequence[str] | None = None
        self.labels: Array | None = None  # numbers or text, one per seed
        self.labels_path: Path | None = None  # None while the labels are only folder names
        self.labels_in_order = False  # whether their file names no seed
        self.guessed_numbering = ""  # how the labels became classes, where nothing states it
        self.label_classes: Sequence[str] = ()  # all that their file lists, used or not
        self._count = count

    def __len__(self) -> int:
        return self._count

    @property
    def as_given(self) -> AsGiven:
        return AsGiven(self.space.shape, self.space.dtype)

    def window(self, offset: int, limit: int | None) -> range:
        """The indices that `--offset` and `--limit` select."""
        if offset >= len(self):
            raise SeedError(f"{self.path}: --offset {offset} is past its {len(self)} seeds")
        return range(offset, len(self) if limit is None else min(offset + limit, len(self)))

    def read(self, start: int, stop: int) -> SeedBatch:
        """The readable seeds from `start` up to `stop`, or to the end if that comes first."""
        stop = min(stop, len(self))
        return self._read(min(start, stop), stop)

    def name(self, index: int) -> str | None:
        """A seed's file name, or its value in the id column."""
        return None if self.names is None else self.names[index]

    def fingerprint(self) -> str:
        """A SHA-256 of the content and labels, which does not depend on where the files are."""
        digest = hashlib.sha256(json.dumps([len(self), self.space.shape]).encode())
        for block in self._content():
            digest.update(block)
        if self.labels is not None:
            digest.update(json.dumps(self.labels.tolist()).encode())
        return digest.hexdigest()

    @abstractmethod
    def _read(self, start: int, stop: int) -> SeedBatch: ...

    @abstractmethod
    def _content(self) -> Iterator[bytes]: ...
