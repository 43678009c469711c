"""The first seeds and their outputs in the usual call, so that neither is worked out twice."""

from collections.abc import Sequence
from typing import Any

from dxonnx.inputs.base.seeds import SeedBatch
from dxonnx.portable.arrays import Array, Outputs

# Past these, the ways of calling are too small a part of the work for this to matter.
_MOST_SEEDS, _MOST_BYTES = 256, 2**26


class UsualCalls:
    """Both dictionaries go by the seed's index."""

    def __init__(self) -> None:
        self.values: dict[int, Array] = {}  # each is a batch of one
        self.outputs: dict[int, list[dict[str, Any] | None]] = {}  # per model
        self._bytes = 0

    def keep(self, batch: SeedBatch, outputs: Sequence[Outputs], bytes_per_input: int) -> None:
        """`outputs` has each model's, from single runs, or none. Their size is given for all."""
        for row, index in enumerate(batch.indices[: _MOST_SEEDS - len(self.values)].tolist()):
            self._bytes += batch.values[row : row + 1].nbytes + bytes_per_input
            if self._bytes > _MOST_BYTES:
                return
            self.values[index] = batch.values[row : row + 1].copy()
            self.outputs[index] = [own[row] if own else None for own in outputs]

    def of(self, model: int, indices: Array) -> list[dict[str, Any] | None]:
        return [self.outputs[at][model] if at in self.outputs else None for at in indices.tolist()]
