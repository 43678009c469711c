"""Fine-tune a model's torch view, with settings that are taken from the model itself."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dxonnx.audit.certificates.noise import with_gaussian
from dxonnx.backends.gradients.device import exact_arithmetic, memory_errors
from dxonnx.core.errors import ModelError
from dxonnx.core.progress import Listener, Progress
from dxonnx.kinds.base.target import Target
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Array
from dxonnx.tools.repair.examples import Examples
from dxonnx.tools.repair.trainable import graph_gradient, weight_names

_BATCH = 64
_EXTRA_PER_BATCH = 8  # at least: a few findings among much data would otherwise go unheard
_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 5, 50, 200
_WARM_UP = 0.1  # of the steps
_LARGEST_RATE, _HALVINGS = 0.05, 16  # relative to the size of a tensor's values
_LARGEST_MOVE = 0.15  # of the scores by one step, relative to their spread
_SMALLEST_SIZE = 0.1  # of the median tensor's, so that a bias of zero can move


def usual_epochs(samples: int) -> int:
    """The paper's five, or more where those would be too few steps to learn from."""
    return int(np.clip(math.ceil(_FEWEST_STEPS * _BATCH / samples), _EPOCHS, _MOST_EPOCHS))


class Tuner:
    """Changes the weights of `head.gradient` in place. The view stays in inference mode."""

    def __init__(self, head: Head, target: Target[Any]) -> None:
        self._name, self._view, self._target = head.name, graph_gradient(head), target
        live = self._view.module.weights()
        self._weights = {name: live[name] for name in weight_names(head)}
        sizes = [float(tensor.square().mean().sqrt()) for tensor in self._weights.values()]
        typical = float(np.median([size for size in sizes if size] or [1]))
        self._sizes = [max(size, _SMALLEST_SIZE * typical) for size in sizes]

    def weights(self) -> dict[str, Array]:
        return {name: tensor.numpy(force=True) for name, tensor in self._weights.items()}

    def assign(self, weights: dict[str, Array]) -> None:
        for name, tensor in self._weights.items():
            dtype = np.promote_types(tensor.numpy(force=True).dtype, np.float32)
            tensor.copy_(torch.from_numpy(weights[name].astype(dtype)))

    def scores(self, inputs: Array) -> Array:
        with memory_errors(), exact_arithmetic(self._view.device), torch.no_grad():
            parts = [self._forward(inputs[rows]) for rows in self._chunks(len(inputs))]
        return torch.cat(parts).numpy(force=True)

    def fit(
        self,
        training: Examples,
        extra: Examples,
        epochs: int,
        random_seed: int,
        listener: Listener,
        noise: float | None = None,
    ) -> None:
        """Every batch holds training data, and some of `extra` if there is any. `noise` is the
        deviation of Gaussian noise, in the seeds' units, that is drawn anew for every batch."""
        added = round(_BATCH * len(extra) / (len(training) + len(extra)))
        added = min(max(added, _EXTRA_PER_BATCH), _BATCH // 2, len(extra))
        rng = np.random.default_rng(random_seed)
        own = min(_BATCH - added, len(training))
        steps = math.ceil(epochs * len(training) / own)
        draws = zip(_draws(training, own, rng), _draws(extra, added, rng), strict=True)
        batches = (
            (np.concatenate([inputs, more]), np.concatenate([labels, more_labels]))
            for (inputs, labels), (more, more_labels) in islice(draws, steps)
        )
        if noise:
            batches = ((with_gaussian(inputs, noise, rng), labels) for inputs, labels in batches)
        first = next(batches)
        try:
            for tensor in self._weights.values():
                tensor.requires_grad_()
            with memory_errors(), exact_arithmetic(self._view.device), torch.enable_grad():
                self._descend(chain([first], batches), steps, self._find_rate(*first), listener)
        finally:
            for tensor in self._weights.values():
                tensor.requires_grad_(False).grad = None

    def _descend(
        self, batches: Iterator[tuple[Array, Array]], steps: int, rate: float, listener: Listener
    ) -> None:
        """Adam, at a rate per tensor: exporters fold scales of any size into the weights."""
        tensors = list(self._weights.values())
        optimiser = torch.optim.Adam(
            {"params": [tensor], "lr": rate * size}
            for tensor, size in zip(tensors, self._sizes, strict=True)
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / (_WARM_UP * steps), 1) * (1 - step / steps)
        )
        for step, batch in enumerate(batches, 1):
            self._backward(*batch)
            optimiser.step()
            schedule.step()
            listener.progress(Progress("Training", step, steps))

    def _find_rate(self, inputs: Array, labels: Array) -> float:
        """The largest rate at which Adam's boldest step, the gradient's sign, is still gentle."""
        before = self._target.centred(self.scores(inputs))
        self._backward(inputs, labels)
        saved = [tensor.detach().clone() for tensor in self._weights.values()]
        for rate in _LARGEST_RATE / 2 ** np.arange(_HALVINGS):
            self._step_from(saved, rate)
            moved = self._target.centred(self.scores(inputs)) - before
            if np.linalg.norm(moved) <= _LARGEST_MOVE * np.linalg.norm(before):
                break
        self._step_from(saved, 0)
        return float(rate)

    def _step_from(self, saved: list[Tensor], rate: float) -> None:
        for tensor, start, size in zip(self._weights.values(), saved, self._sizes, strict=True):
            if tensor.grad is not None:
                tensor.detach().copy_(start - rate * size * tensor.grad.sign())

    def _backward(self, inputs: Array, labels: Array) -> None:
        for tensor in self._weights.values():
            tensor.grad = None
        for rows in self._chunks(len(inputs)):
            scores = self._forward(inputs[rows])
            wanted = torch.from_numpy(labels[rows]).to(scores.device)
            loss = self._target.loss(scores, wanted) / len(inputs)
            if not loss.isfinite():
                raise ModelError(
                    f"{self._name}: it returns NaN or infinity in training, so "
                    "nothing was written. Check the training data for values out of range"
                )
            torch.autograd.backward(loss)
        slopes = [tensor.grad for tensor in self._weights.values() if tensor.grad is not None]
        for slope in slopes:
            slope.nan_to_num_(0, 0, 0)

    def _forward(self, inputs: Array) -> Tensor:
        return self._view.roles(self._view.inputs(inputs))[self._target.role]

    def _chunks(self, rows: int) -> list[slice]:
        size = self._view.batch_size
        return [slice(start, start + size) for start in range(0, rows, size)]


def _draws(
    examples: Examples, size: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Batches without end, in which every example has its turn before any has another."""
    waiting = np.empty(0, int)
    while True:
        if len(waiting) < size:
            waiting = np.concatenate([waiting, rng.permutation(len(examples))])
        yield examples[waiting[:size]].load()
        waiting = waiting[size:]
