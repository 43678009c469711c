"""The model's output: from the untouched file one input at a time, or in checked batches."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from dxonnx.backends import Session
from dxonnx.errors import ModelError
from dxonnx.graph.ending import Ending
from dxonnx.inputs import Array
from dxonnx.model.head import Head
from dxonnx.model.network import Network
from dxonnx.model.probes import agree
from dxonnx.model.runner import Route, Runner


class Scorer:
    """Gives one row of `Head.read` per model input."""

    def __init__(self, network: Network, head: Head, ending: Ending) -> None:
        self._network, self._head, self._ending = network, head, ending
        self._columns = 1 if head.kind == "label" else head.columns
        self.obstacles: list[str] = []  # why batches cannot be run, where they cannot

    def one_by_one(self, inputs: Array) -> Array:
        network, head = self._network, self._head
        rows = np.empty((len(inputs), self._columns))
        for row, single in zip(rows, inputs, strict=True):
            numbers = head.read(network.run_untouched(single, [head.output])[0])
            if numbers.size not in (self._columns, self._columns * network.inputs_per_run):
                raise ModelError(
                    f"{network.file.path}: fits no oracle: the size of its output "
                    f"{head.output!r} changes from one input to the next."
                )
            row[:] = numbers.ravel()[: self._columns]
        return rows

    def is_repeatable(self) -> bool:
        return np.array_equal(self.one_by_one(self._network.probes[:1]), self._expected[:1], True)

    @cached_property
    def runner(self) -> Runner:
        check = partial(agree, expected=self._expected, precision=self._network.precision)
        return Runner(self._network, self._routes(), self.one_by_one, check)

    @cached_property
    def _expected(self) -> Array:
        position = self._network.untouched.outputs.index(self._head.output)
        rows = (self._head.read(run[position]) for run in self._network.probe_outputs)
        return np.stack([np.resize(row, self._columns) for row in rows]).astype(np.float64)

    def _routes(self) -> Iterator[Route]:
        network, tensor = self._network, self._ending.tensor
        for batching, model in network.batched_graphs([tensor], self.obstacles):
            if batching == "native" and tensor == self._head.output and not network.interface.fixed:
                yield Route(batching, partial(self._run, network.untouched, [tensor]))
                continue
            try:
                session = network.open(model)
            except ModelError:
                continue
            yield Route(batching, partial(self._run, session, session.outputs))
        self.obstacles.append("its results in a batch differ from those of single inputs")

    def _run(self, session: Session, outputs: list[str], inputs: Array) -> Array:
        return self._head.read(session.run(self._network.feed(inputs), outputs)[0])
