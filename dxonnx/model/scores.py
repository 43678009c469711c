"""The model's output: from the untouched file one input at a time, or in checked batches."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from dxonnx.backends import Session
from dxonnx.backends.session import CPU
from dxonnx.errors import ModelError
from dxonnx.graph.ending import Ending
from dxonnx.inputs import Array
from dxonnx.model.head import Head
from dxonnx.model.network import Network
from dxonnx.model.probes import agree
from dxonnx.model.runner import Route, Runner

_LARGE_BYTES = 16 * 2**20  # of tensors per input: from about ResNet-18 up
_REMEMBERED = 256


class Scorer:
    """Gives one row of `Head.rows` per model input."""

    def __init__(self, network: Network, head: Head, ending: Ending) -> None:
        self._network, self._head, self._ending = network, head, ending
        self._columns = head.numbers + (head.label_output is not None)
        self._recent: dict[bytes, Array] = {}
        self.obstacles: list[str] = []  # why batches cannot be run, where they cannot

    @cached_property
    def is_large(self) -> bool:
        """Whether one input keeps a CPU busy, so that batches would only cost a second session."""
        return (
            self._network.untouched.provider == CPU
            and self._network.bytes_per_input >= _LARGE_BYTES
        )

    def one_by_one(self, inputs: Array) -> Array:
        """From the untouched file. A search has just run what it asks to have confirmed, so a
        large model's latest outputs are remembered by the exact bytes of their inputs."""
        rows = np.empty((len(inputs), self._columns))
        for row, single in zip(rows, inputs, strict=True):
            if not self.is_large:
                row[:] = self._one(single)
                continue
            key = hashlib.sha256(single.tobytes()).digest()
            row[:] = self._recent[key] if key in self._recent else self._one(single)
            self._recent[key] = row.copy()
            if len(self._recent) > _REMEMBERED:
                del self._recent[next(iter(self._recent))]
        return rows

    def is_repeatable(self) -> bool:
        return np.array_equal(self._one(self._network.probes[0]), self._expected[0], True)

    def overflows(self) -> bool:
        """Whether this CPU's int8 kernels change the output, as far as the probes show."""
        head = self._head
        try:
            exact = self._network.exact_outputs(head.output)
        except ModelError:
            return False
        if exact is None:
            return False
        alone = replace(head, label_output=None, choices=(), class_map=None)
        rows = np.stack([alone.rows([output])[0] for output in exact])
        return not agree(alone.decode(self._expected), alone.decode(rows), "float32")

    def _one(self, single: Array) -> Array:
        network, head = self._network, self._head
        outputs = network.run_untouched(single, head.outputs)
        try:
            rows = head.rows(outputs)
        except ValueError:
            rows = np.empty(0)
        if len(rows) not in (1, network.inputs_per_run):
            raise ModelError(
                f"{network.file.path}: fits no oracle: the size of its output "
                f"{head.output!r} changes from one input to the next."
            )
        return rows[0]

    @cached_property
    def runner(self) -> Runner:
        return Runner(self._network, self._routes(), self.one_by_one, self._is_expected)

    def _is_expected(self, rows: Array) -> bool:
        expected, end = self._expected, self._head.numbers
        same_labels = np.array_equal(rows[:, end:], expected[:, end:], equal_nan=True)
        return same_labels and agree(rows[:, :end], expected[:, :end], self._network.precision)

    @cached_property
    def _expected(self) -> Array:
        network, head = self._network, self._head
        positions = [network.untouched.outputs.index(name) for name in head.outputs]
        rows = [head.rows([run[at] for at in positions])[0] for run in network.probe_outputs]
        return np.stack(rows).astype(np.float64)

    def _routes(self) -> Iterator[Route]:
        network, outputs = self._network, self._head.outputs
        tensors = [self._ending.tensor, *outputs[1:]]
        for batching, model in network.batched_graphs(tensors, self.obstacles):
            if batching == "native" and tensors == outputs and not network.interface.fixed:
                yield Route(batching, partial(self._run, network.untouched, tensors))
                continue
            try:
                session = network.open(model)
            except ModelError:
                continue
            yield Route(batching, partial(self._run, session, session.outputs))
        self.obstacles.append("its results in a batch differ from those of single inputs")

    def _run(self, session: Session, outputs: list[str], inputs: Array) -> Array:
        network = self._network
        results = session.run(network.feed(inputs), outputs)
        try:
            return self._head.rows(results, len(inputs) // network.inputs_per_run)
        except ValueError:
            raise ModelError(
                f"{network.file.path}: gives no result per input of a batch."
            ) from None
