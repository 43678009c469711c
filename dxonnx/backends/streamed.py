"""A streaming model, seen as one that takes a whole clip in one call."""

from collections.abc import Mapping, Sequence
from typing import Any

from dxonnx.backends.base import Backend
from dxonnx.portable.arrays import Json, Tensors
from dxonnx.portable.streaming import run_in_chunks


class Streamed(Backend):
    """Every call is one of the untouched file. It shows no graph, so it has no gradient."""

    runtime = "a model that is called chunk by chunk"

    def __init__(self, inner: Backend, stream: Json, states: Mapping[str, str]) -> None:
        super().__init__(inner.path)
        self.inner, self._stream, self._states = inner, stream, states
        self.inputs, self.outputs, self.files = inner.inputs, inner.outputs, inner.files
        self.provider, self.precision = inner.provider, inner.precision

    def run(self, feeds: Tensors, outputs: Sequence[str]) -> list[Any]:
        return run_in_chunks(self.inner.run, feeds, outputs, self._stream, self._states)
