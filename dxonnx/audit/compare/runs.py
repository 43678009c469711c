"""Get all the outputs of an untouched file for many inputs, as it answers each one alone."""

from functools import cached_property

import numpy as np

from dxonnx.backends.batch_size import batch_size
from dxonnx.core.errors import ModelError
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, Outputs
from dxonnx.portable.decoders.raw import as_array

# A comparison of up to this many inputs uses no batch, and is quick enough without.
_SINGLE_INPUTS = 2048
_CHECKED = 4  # inputs of each batch that are also run alone
_ROUNDING = 2e-6  # of an output's largest value; far less than could decide a verdict
_LONGEST_TEXT = 16  # times the tokens of a probe


class Runs:
    """Calling a small model costs more than its arithmetic. So in a long comparison, batches of
    the untouched file stand in for single runs, while each of them gives the single runs' values on
    a sample. A graph that rounds to 16 or 8 bits, or mixes its inputs, always runs singly."""

    def __init__(self, model: Model) -> None:
        self.model, self._count, self._has_failed = model, 0, False
        sizes = [sum(as_array(v).nbytes for v in each.values()) for each in model.probed]
        self.bytes_per_input = max(*sizes, 1) * (_LONGEST_TEXT if model.encoder.is_ragged else 1)

    def __call__(self, values: Array) -> Outputs:
        self._count += len(values)
        if self.is_early or len(values) <= 2 * _CHECKED or not self._size:
            return self.model.run(values)
        outputs: Outputs = []
        for start in range(0, len(values), self._size):
            part = values[start : start + self._size]
            outputs += (not self._has_failed and self._checked(part)) or self.model.run(part)
        return outputs

    @property
    def is_early(self) -> bool:
        """Whether it has had so few inputs that each was certainly run alone."""
        return self._count <= _SINGLE_INPUTS

    @cached_property
    def _size(self) -> int:
        """Of a batch, or 0 if the file is not run in batches."""
        network = self.model.network
        if network.precision != "float32" or network.encoder.is_ragged or network.interface.fixed:
            return 0
        if network.backend.may_branch:
            return 0
        if not network.is_dynamic or (network.is_large and not network.on_gpu):
            return 0
        return batch_size(network.bytes_per_input, None) if network.takes_batches else 0

    def _checked(self, values: Array) -> Outputs | None:
        rows = np.unique(np.linspace(0, len(values) - 1, _CHECKED).astype(int))
        outputs = self._together(values)
        if outputs and all(
            map(_is_equal, self.model.run(values[rows]), (outputs[r] for r in rows))
        ):
            return outputs
        self._has_failed = True
        return None

    def _together(self, values: Array) -> Outputs | None:
        network, count = self.model.network, len(values)
        fed = network.encoder(values)
        try:
            results = network.encoder.unpadded(network.run_batch(fed, network.outputs), fed)
        except (ModelError, MemoryError):
            return None
        if any(np.shape(each)[:1] != (count,) for each in results if not isinstance(each, list)):
            return None
        named = list(zip(network.outputs, results, strict=True))
        return [{name: each[row : row + 1] for name, each in named} for row in range(count)]


def _is_equal(alone: dict[str, object], batched: dict[str, object]) -> bool:
    for name, result in alone.items():
        own, other = as_array(result), as_array(batched[name])
        if own.shape != other.shape:
            return False
        if own.dtype.kind != "f":
            if not np.array_equal(own, other):
                return False
        elif not np.isfinite(own).all() or not np.allclose(
            own, other, 0, _ROUNDING * np.abs(own).max(initial=0)
        ):
            return False
    return True
