"""Runs batches in onnxruntime, by the fastest route that gives what single runs give."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from dxonnx.errors import ModelError
from dxonnx.inputs import Array
from dxonnx.model.batch_size import batch_size
from dxonnx.model.network import Batching, Network

Run = Callable[[Array], Array]  # model inputs -> one row of numbers for each


@dataclass(frozen=True)
class Route:
    batching: Batching
    run: Run


class Runner:
    """Takes the first of `routes` whose results on the probes pass `check`, or else `loop`."""

    def __init__(
        self, network: Network, routes: Iterator[Route], loop: Run, check: Callable[[Array], bool]
    ) -> None:
        self._network = network
        self._loop = Route("loop", loop)
        self._route = self._loop
        self._chunk = batch_size(network.bytes_per_input)
        for route in routes:
            self._route = route
            try:
                if check(self._in_chunks(network.probes, np.asarray)):
                    return
            except ModelError:
                continue
        self._route = self._loop

    @property
    def batching(self) -> Batching:
        return self._route.batching

    def __call__(self, batch: Array, preprocess: Run) -> Array:
        try:
            return self._in_chunks(batch, preprocess)
        except ModelError:
            if self._route is self._loop:
                raise
        self._route = self._loop  # some shape in the graph depends on the values after all
        return self._in_chunks(batch, preprocess)

    def _in_chunks(self, batch: Array, preprocess: Run) -> Array:
        results, done = [], 0
        while done < len(batch):
            chunk = batch[done : done + self._chunk]
            try:
                results.append(self._run(preprocess(chunk)))
                done += len(chunk)
            except MemoryError:
                if len(chunk) == 1:
                    raise
                self._chunk = len(chunk) // 2
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _run(self, inputs: Array) -> Array:
        if self._route is self._loop:
            return self._route.run(inputs)
        padded = self._network.padded(inputs)
        result = self._route.run(padded)
        if result.size % len(padded):
            raise ModelError(f"{self._network.file.path}: gives no result per input of a batch.")
        return result.reshape(len(padded), -1)[: len(inputs)]
