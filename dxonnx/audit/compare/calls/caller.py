"""A model as the ways of calling see it: declared inputs, the feed for a seed, and a run."""

from typing import Any

from dxonnx.core.errors import ModelError
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array, Tensors

# All the outputs for one seed by name, or else why the model could not be run on it.
Result = dict[str, Any] | str


class Caller:
    def __init__(self, model: Model) -> None:
        self._network = network = model.network
        interface = network.interface
        self.encoder, self.space, self.precision = model.encoder, model.space, network.precision
        self.fed, self.held = interface.inputs, interface.held
        self.axis_names, self.states = interface.axis_names, interface.states
        self.outputs = network.outputs
        self.copies = network.inputs_per_run  # of one seed, with which a fixed batch is filled
        self.on_gpu, self.sample = network.on_gpu, network.samples[:1]
        sizes = [*network.probes[0].values(), *network.probe_outputs[0]]
        self.bytes_per_call = sum(getattr(each, "nbytes", 0) for each in sizes)
        known = {name: each.facts.quantisation for name, each in model.outputs.items()}
        self._scaled = {name: each for name, each in known.items() if each != (1, 0)}
        self.carried: Tensors = {}  # its states, as far as the stream of seeds has come
        self.stuck = set(self.states)  # those that have not changed so far

    def feeds(self, values: Array) -> list[Tensors]:
        """For each seed, every input of the usual call."""
        return list(map(self._network.feed, self.encoder.singly(values)))

    def run(self, feed: Tensors) -> Result:
        """One call of the untouched file."""
        try:
            return dict(
                zip(self.outputs, self._network.backend.run(feed, self.outputs), strict=True)
            )
        except ModelError as error:
            return str(error).removeprefix(f"{self._network.path}: ")

    def unpadded(self, result: Result, feed: Tensors) -> Result:
        """With zeros for the padding tokens of a text of fixed length, as decoders expect."""
        if isinstance(result, str):
            return result
        single = feed if self.encoder.batched else {name: t[None] for name, t in feed.items()}
        return dict(zip(result, self.encoder.unpadded(list(result.values()), single), strict=True))

    def dequantised(self, result: Result) -> Result:
        if isinstance(result, str) or not self._scaled:
            return result
        scaled = ((name, *each) for name, each in self._scaled.items() if name in result)
        return result | {n: (result[n].astype(float) - zero) * scale for n, scale, zero in scaled}

    def call(self, feed: Tensors) -> Result:
        return self.unpadded(self.run(feed), feed)

    @property
    def quantises_dynamically(self) -> bool:
        return self._network.quantises_dynamically

    @property
    def trains_dropout(self) -> bool:
        return self._network.trains_dropout
