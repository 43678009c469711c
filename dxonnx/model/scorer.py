"""A decoder's rows: from the untouched file one input at a time, or in checked batches."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from dxonnx.backends.base import Run
from dxonnx.backends.network import Network
from dxonnx.backends.probes import agree
from dxonnx.backends.runner import Route, Runner
from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Array, Tensors, count_of, roles
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.encoders.base import Encoder

_PHOTO_VALUES = 224 * 224 * 3  # so large an input spares the session that measures a network
_REMEMBERED_ROWS, _REMEMBERED_BYTES = 256, 64 * 2**20


class Scorer:
    """Runs one model for one decoder. A route for batches is used only if it gives the rows that
    the untouched file gave on the probes."""

    def __init__(self, network: Network, decoder: Decoder) -> None:
        self._network, self._decoder, self._outputs = network, decoder, decoder.outputs
        self._recent: dict[tuple[Encoder, bytes], Array] = {}
        self.obstacles: list[str] = []  # why batches cannot be run, where they cannot

    @cached_property
    def is_large(self) -> bool:
        """Whether one input keeps a CPU busy, so that batches would only cost a second session.
        A short text does not, and its batches run in the untouched file's session."""
        network = self._network
        if network.on_gpu or network.encoder.is_ragged:
            return False
        return (
            sum(fed.size for fed in network.probes[0].values()) >= _PHOTO_VALUES or network.is_large
        )

    def untouched(self, inputs: Array, encoder: Encoder) -> Array:
        if self.is_large:
            return np.array([self.remembered(each[None], encoder) for each in inputs])
        return self._each(encoder.singly(inputs))

    @cached_property
    def runner(self) -> Runner:
        return Runner(self._network, self._routes(), self._each, self._is_expected)

    def is_repeatable(self) -> bool:
        if not self._network.backend.takes_any_input:
            return True
        return np.array_equal(self._one(self._network.probes[0]), self._expected[0], True)

    def overflows(self) -> bool:
        """Whether this CPU's int8 kernels change the answers, as far as the probes show."""
        try:
            runs = self._network.exact_outputs(self._outputs)
        except ModelError:
            return False
        if runs is None:
            return False
        ours, exact = map(self._decoder.decode, (self._expected, np.array([*map(self.row, runs)])))
        first, count = roles(ours)[0], len(ours)
        return not agree(ours[first].reshape(count, -1), exact[first].reshape(count, -1), "float32")

    def remembered(self, single: Array, encoder: Encoder, outputs: Sequence[Any] = ()) -> Array:
        """A search has just run what it asks to have confirmed, so a large model's latest rows
        are kept by the exact values of their inputs. Any `outputs` are those of this input."""
        if (row := self._recent.pop(key := (encoder, _digest(single)), None)) is None:
            row = self.row(outputs).copy() if outputs else self._each(encoder.singly(single))[0]
            if len(self._recent) >= min(_REMEMBERED_ROWS, _REMEMBERED_BYTES / row.nbytes):
                del self._recent[next(iter(self._recent))]
        self._recent[key] = row
        return row

    def _each(self, singles: Iterable[Tensors]) -> Array:
        return np.array(list(map(self._one, singles)))

    def _one(self, single: Tensors) -> Array:
        return self.row(self._network.run_untouched(single, self._outputs))

    def row(self, outputs: Sequence[Any]) -> Array:
        try:
            rows = self._decoder.rows(outputs)
        except ValueError:
            rows = np.empty(0)
        if len(rows) not in (1, self._network.inputs_per_run):
            raise ModelError(
                f"{self._network.path}: fits no oracle: the size of its output "
                f"{self._outputs[0]!r} changes from one input to the next."
            )
        return rows[0]

    def _is_expected(self, rows: Array) -> bool:
        expected = self._expected
        end = expected.shape[1] - self._decoder.exact
        same_decisions = np.array_equal(rows[:, end:], expected[:, end:], equal_nan=True)
        return same_decisions and agree(rows[:, :end], expected[:, :end], self._network.precision)

    @cached_property
    def _expected(self) -> Array:
        runs = zip(*map(self._network.probed, self._outputs), strict=True)
        return np.array([*map(self.row, runs)], np.float64)

    def _routes(self) -> Iterator[Route]:
        for batching, run in self._network.batched(self._outputs, self.obstacles):
            yield Route(batching, partial(self._run, run))
        self.obstacles.append("its results in a batch differ from those of single inputs")

    def _run(self, run: Run, inputs: Tensors) -> Array:
        network = self._network
        results = network.encoder.unpadded(run(inputs), inputs)
        try:
            return self._decoder.rows(results, count_of(inputs) // network.inputs_per_run)
        except ValueError:
            raise ModelError(f"{network.path}: gives no result per input of a batch.") from None


def _digest(values: Array) -> bytes:
    """A photo has one digest, whether it comes as bytes from a file or as floats from a search."""
    if values.dtype.kind not in "fiu":
        return hashlib.sha256(repr(values.tolist()).encode()).digest()
    with np.errstate(invalid="ignore"):
        narrow = values.astype(np.uint8)
    values = narrow if np.array_equal(narrow, values) else values
    return values.dtype.str.encode() + hashlib.sha256(np.ascontiguousarray(values).data).digest()
