"""Model files travel through Ray's object store, so that workers need no shared file system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import ray

from dxonnx.audit.workers.worker import ModelSource
from dxonnx.backends.base import Backend
from dxonnx.core.config import ModelConfig

_CHUNK_BYTES = 2**26  # so that weights of any size pass through a small store


@dataclass(frozen=True)
class ShippedModel:
    path: Path  # on the driver's machine, for names and messages
    sha256: str
    entry: ModelConfig
    chunks: Mapping[str, Sequence["ray.ObjectRef[bytes]"]]  # as in `Backend.files`

    @classmethod
    def pack(cls, file: Backend) -> Self:
        chunks = {}
        for name, real in file.files.items():
            with real.open("rb") as source:
                chunks[name] = list(map(ray.put, iter(partial(source.read, _CHUNK_BYTES), b"")))
        return cls(file.path, file.fingerprint, file.entry, chunks)

    def unpack(self, folder: Path) -> Backend:
        """Files stay in `folder` only if weights are mapped from them, as large ones are."""
        for name, chunks in self.chunks.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as target:
                target.writelines(map(ray.get, chunks))
        graph = folder / next(iter(self.chunks))
        file = ModelSource(self.path, graph, self.sha256, self.entry).open()
        if not file.maps_files:
            graph.unlink()
        return file
