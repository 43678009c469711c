"""The parity check: a torch view must give what the model's own runtime gives, on the probes."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import torch

from dxonnx.backends.base import NoGradientError
from dxonnx.backends.batch_size import batch_size
from dxonnx.backends.device import is_out_of_memory
from dxonnx.backends.gradients.links import LINKS, Link
from dxonnx.backends.gradients.trace import Gradient, weighted_gradients, widened
from dxonnx.backends.gradients.twin import summary
from dxonnx.backends.layers import Layer
from dxonnx.backends.network import Network
from dxonnx.backends.probes import agree, differences, magnitudes
from dxonnx.portable.arrays import Array

if TYPE_CHECKING:
    from dxonnx.portable.decoders.base import Decoder

G = TypeVar("G", bound=Gradient)


class MismatchError(NoGradientError):
    """The torch view runs, and gives other numbers."""


class Trial(NamedTuple):
    """What a torch view gives on some probes. Every array has a row for each."""

    rows: Array  # the numbers that must agree with the runtime's
    answers: Array
    slopes: Array  # the gradient of a fixed mixture of the answers
    layer_means: Sequence[Array]


class Reference:
    """What the runtime gives, with no shortcuts, on the probes, one at a time."""

    def __init__(self, network: Network, decoder: "Decoder", layers: Sequence[Layer]) -> None:
        self.network, self.layers = network, layers
        if (kind := LINKS.get(decoder.answer)) is None:
            raise NoGradientError(f"there is none for answers of the kind {decoder.answer!r}")
        wanted = kind.wanted(decoder, network.facts)
        read = network.reader([*wanted, *(each.tensor for each in layers)], exact=True)
        means, ends = [], []
        for probe in network.probes:
            results = read(network.one_run(probe))
            pairs = zip(results[len(wanted) :], layers, strict=True)
            own = ((tensor, layer.fitted(tensor.shape)) for tensor, layer in pairs)
            fitted = own if network.encoder.is_ragged else pairs
            means.append([_channel_means(tensor, layer, 1)[0] for tensor, layer in fitted])
            ends.append(results[: len(wanted)])
        self._means = [np.stack(column) for column in zip(*means, strict=True)]
        seen = dict(zip(wanted, zip(*ends, strict=True), strict=True))
        self.link: Link = kind.find(decoder, network.facts, seen, network.inputs_per_run)
        runs = zip(*(seen[name] for name in self.link.tensors), strict=True)
        rows = [self.link.rows([torch.tensor(t.astype(float)) for t in run], 1) for run in runs]
        self._expected = torch.cat(rows).numpy()

    @property
    def tensors(self) -> list[str]:
        """What a torch view computes: the link's tensors, then the layers'."""
        return [*self.link.tensors, *(layer.tensor for layer in self.layers)]

    def parity(self, trial: Trial, view: Gradient) -> float:
        """The largest difference from the runtime. Raises MismatchError if it is too large."""
        precision, is_per_input = self.network.precision, view.batching in ("vmap", "loop")
        runtime = self.network.backend.runtime
        parity = float(differences(trial.rows, self._expected).max())
        # The pieces say nothing of whether a batch is mixed up, so they vouch for no batched view.
        if not agree(trial.rows, self._expected, precision) and not (
            is_per_input and math.isfinite(parity) and self._only_rounds_otherwise(view.device)
        ):
            raise MismatchError(f"torch differs from {runtime} by {parity:.3g}")
        if not is_per_input:  # inner tensors may not be in batch order
            for found, expected in zip(trial.layer_means, self._means, strict=True):
                if not agree(found, expected, precision, 10 * magnitudes(expected)):
                    raise MismatchError(f"a layer in torch differs from {runtime}")
        return parity

    def _only_rounds_otherwise(self, device: str) -> bool:
        return False

    def first_match(self, views: Iterable[G]) -> tuple[G, Trial]:
        """Raises NoGradientError, with the last one's reason, if none of the views will do."""
        failure = NoGradientError("")
        for view in views:
            try:
                trial = self.trial(view)
                view.parity = self.parity(trial, view)
            except NoGradientError as error:
                failure = error
            except Exception as error:  # a route that does not work can fail in any way
                cause = "it runs out of memory" if is_out_of_memory(error) else summary(error)
                failure = NoGradientError(f"it fails in torch: {cause}")
            else:
                view.warnings = _warnings(trial.slopes)
                return view, trial
        raise failure

    def trial(self, view: Gradient, probes: int | None = None) -> Trial:
        """Runs a view forwards and backwards on the first few probes, or on them all."""
        samples = self.network.samples[:probes]
        step = batch_size(self.network.bytes_per_input) + 1
        groups = self.network.encoder.groups(samples)
        places = [rows[at : at + step] for rows in groups for at in range(0, len(rows), step)]
        parts = [self._run(view, samples[rows]) for rows in places]
        widest, order = max(part[2].shape[1] for part in parts), np.concatenate(places).argsort()
        for part in parts:  # inputs may differ in length, and their slopes with them
            part[2] = np.pad(part[2], ((0, 0), (0, widest - part[2].shape[1])))
        rows, answers, slopes, *means = (np.concatenate(c)[order] for c in zip(*parts, strict=True))
        return Trial(rows, answers, slopes, means)

    def _run(self, view: Gradient, batch: Array) -> list[Array]:
        inputs, count = view.inputs(batch), len(batch)
        with view.computing(count), torch.enable_grad():
            sources = [
                inputs[name].requires_grad_() for name in self.network.encoder.differentiable
            ]
            ends, layers = view.tensors(inputs)
            answers = _side_by_side(self.link(ends, count).values(), count)
            if not answers.requires_grad:
                raise NoGradientError("its output is not a differentiable function of its input")
            # Uneven weights, since the sum of a softmax's outputs is constant.
            mixture = torch.from_numpy(np.random.default_rng(0).standard_normal(answers.shape[1]))
            weights = mixture.to(answers).expand_as(answers)
            gradients = weighted_gradients([answers], [weights], sources)
        results = self.link.rows(ends, count), answers, _side_by_side(gradients, count)
        pairs = zip(map(_as_array, layers), view.layers_of(layers), strict=True)
        return [*map(_as_array, results), *(_channel_means(t, layer, count) for t, layer in pairs)]


def _side_by_side(tensors: Iterable[torch.Tensor], count: int) -> torch.Tensor:
    return torch.cat([tensor.reshape(count, -1) for tensor in tensors], 1)


def _as_array(tensor: torch.Tensor) -> Array:
    return widened(tensor.detach()).cpu().numpy()


def _channel_means(tensor: Array, layer: Layer, count: int) -> Array:
    with np.errstate(all="ignore"):
        return tensor.reshape(count, -1, layer.size, layer.inner).mean((1, 3), np.float64)


def _warnings(slopes: Array) -> list[str]:
    if not np.isfinite(slopes).all():
        return ["Its gradient is not finite on some inputs; such entries count as zero."]
    if not slopes.any():
        return [
            "Its gradient is zero on every input tried, so it cannot guide the search. Wrong "
            "preprocessing can saturate a model in this way."
        ]
    return []
