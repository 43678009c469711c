"""A model in torch, run on whole batches whether or not it was made for them."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch

from dxonnx.backends.base import Batching


@dataclass(frozen=True)
class Twin:
    module: Callable[..., Sequence[torch.Tensor]]
    batching: Batching
    names: Sequence[str]  # of the module's inputs, in its order
    has_batch_axis: bool
    inputs_per_run: int

    def __call__(self, feeds: Mapping[str, torch.Tensor]) -> Sequence[torch.Tensor]:
        """The module's outputs. Each holds the values of one input after another."""
        inputs = [feeds[name] for name in self.names]
        count = len(inputs[0])
        if self.batching in ("vmap", "loop") and count == 1:  # vmap adds a third to its time
            return [output[None] for output in self._one(*(each[0] for each in inputs))]
        if self.batching == "vmap":
            with warnings.catch_warnings():  # of operators that it runs in a loop of its own
                warnings.simplefilter("ignore")
                return torch.vmap(self._one)(*inputs)
        if self.batching == "loop":
            return [torch.stack(parts) for parts in zip(*map(self._one, *inputs), strict=True)]
        if not (missing := -count % self.inputs_per_run):
            return self.module(*inputs)
        padded = (torch.cat([x, x[-1:].expand(missing, *x.shape[1:])]) for x in inputs)
        return [output.reshape(count + missing, -1)[:count] for output in self.module(*padded)]

    def _one(self, *single: torch.Tensor) -> Sequence[torch.Tensor]:
        if self.has_batch_axis:
            single = tuple(x.expand(self.inputs_per_run, *x.shape) for x in single)
        return self.module(*single)


def summary(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0][:200].rstrip(".")
    return first_line or type(error).__name__
