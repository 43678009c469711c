"""Model files travel through Ray's object store, so that workers need no shared file system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import ray

from dxonnx.audit.workers.worker import ModelSource
from dxonnx.backends.base import Backend
from dxonnx.portable.identify import names_code

_CHUNK_BYTES = 2**26  # so that weights of any size pass through a small store


@dataclass(frozen=True)
class ShippedModel:
    source: ModelSource  # as on the driver's machine
    chunks: Mapping[str, Sequence["ray.ObjectRef[bytes]"]]  # as in `Backend.files`

    @classmethod
    def pack(cls, file: Backend) -> Self:
        chunks = {}
        for name, real in file.files.items():
            with real.open("rb") as source:
                chunks[name] = list(map(ray.put, iter(partial(source.read, _CHUNK_BYTES), b"")))
        return cls(ModelSource.of(file), chunks)

    def unpack(self, folder: Path) -> Backend:
        """Files stay in `folder` only if weights are mapped from them, as large ones are."""
        for name, chunks in self.chunks.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as target:
                target.writelines(map(ray.get, chunks))
        graph = folder / next(iter(self.chunks))
        path, entry = self.source.path, self.source.entry
        if entry.weights:
            entry = entry.model_copy(update={"weights": folder / entry.weights.name})
        location = graph.with_name(path.name) if names_code(path) else graph
        file = replace(self.source, location=location, entry=entry).open()
        if not file.maps_files:
            graph.unlink()
        return file
