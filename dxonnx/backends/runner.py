"""Runs batches by the fastest route that gives what single runs give."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dxonnx.backends.base import Batching
from dxonnx.backends.batch_size import PaddedSizes, batch_size, of_like_length
from dxonnx.backends.gpu import gpu_memory
from dxonnx.backends.network import Network
from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Array, Tensors, count_of
from dxonnx.portable.encoders.base import Encoder

Loop = Callable[[Iterable[Tensors]], Array]  # a row of numbers for each batch of one


@dataclass(frozen=True)
class Route:
    batching: Batching
    run: Callable[[Tensors], Array]  # a row of numbers for each input of a batch


class Runner:
    """Takes the first of `routes` whose results on the probes pass `check`, or else `loop`."""

    def __init__(
        self, network: Network, routes: Iterator[Route], loop: Loop, check: Callable[[Array], bool]
    ) -> None:
        self._network, self._loop, self._check = network, loop, check
        self._route: Route | None = None
        self._chunk = batch_size(network.bytes_per_input, gpu_memory() if network.on_gpu else None)
        self._sizes = PaddedSizes() if network.plans_by_shape else None
        for route in routes:
            self._route = route
            try:
                groups = network.encoder.groups(network.samples)
                if check(self._in_groups(network.samples, network.encoder, groups)):
                    return
            except ModelError:
                continue
        self._route = None

    @property
    def batching(self) -> Batching:
        return self._route.batching if self._route else "loop"

    def __call__(self, batch: Array, encoder: Encoder) -> Array:
        if self._route:
            try:
                return self._in_groups(batch, encoder, self.groups(batch, encoder))
            except ModelError:
                self._route = None  # some shape in the graph depends on the values after all
        return self._in_chunks(batch, encoder)

    def groups(self, batch: Array, encoder: Encoder) -> list[Array]:
        """The rows that are run together."""
        is_own = encoder is self._network.encoder
        if is_own and isinstance(encoder, Tokenizer) and self._ignores_padding:
            return of_like_length([len(encoder.ids(text)) for (text,) in batch], self._chunk)
        return encoder.groups(batch)

    @cached_property
    def _ignores_padding(self) -> bool:
        """Whether texts of different lengths give together what they give alone. The check is
        too loose to tell at a lower precision."""
        network, route = self._network, self._route
        if not (route and network.encoder.is_ragged and network.precision == "float32"):
            return False
        samples, encoder = network.samples, network.encoder
        try:
            are_unequal = len(encoder.groups(samples)) > 1
            return are_unequal and self._check(self._together(route, samples, encoder))
        except (ModelError, MemoryError):
            return False

    def _in_groups(self, batch: Array, encoder: Encoder, groups: list[Array]) -> Array:
        if len(groups) == 1:
            return self._in_chunks(batch, encoder)
        results = [self._in_chunks(batch[rows], encoder) for rows in groups]
        return np.concatenate(results)[np.concatenate(groups).argsort()]

    def _in_chunks(self, batch: Array, encoder: Encoder) -> Array:
        results, done = [], 0
        while done < len(batch):
            chunk = batch[done : done + self._chunk]
            size = len(chunk)
            if self._sizes and self._route:
                size = self._sizes.choose(size, self._chunk)
            try:
                results.append(self._run(chunk, encoder, size))
                done += len(chunk)
            except MemoryError:
                if size == 1:
                    raise
                self._chunk = size // 2
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _run(self, chunk: Array, encoder: Encoder, size: int) -> Array:
        if self._route is None:
            return self._loop(encoder.singly(chunk))
        return self._together(self._route, chunk, encoder, size)

    def _together(self, route: Route, chunk: Array, encoder: Encoder, size: int = 0) -> Array:
        padded = self._network.padded(encoder(chunk), size)
        result = route.run(padded)
        if result.size % count_of(padded):
            raise ModelError(f"{self._network.path}: gives no result per input of a batch.")
        return result.reshape(count_of(padded), -1)[: len(chunk)]
