"""One answer of a model: the participant that runs the model and decodes its outputs."""

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from dxonnx.backends.base import Batching, NoGradientError
from dxonnx.backends.differentiation import differentiate
from dxonnx.core.errors import DeviceError
from dxonnx.model.model import Model
from dxonnx.model.scorer import Scorer
from dxonnx.portable.arrays import Answers, Array, Outputs, roles
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.encoders.base import Encoder

if TYPE_CHECKING:
    from dxonnx.backends.gradients.trace import Gradient


class Head:
    """Every batch is in the user's units."""

    runs = 1  # as in `Participant`
    is_absent = False  # whether it only keeps its model's place in an ensemble

    def __init__(self, model: Model, decoder: Decoder) -> None:
        self.model, self.decoder = model, decoder
        self.name, self.dtype = model.name, decoder.dtype
        self._scorer = Scorer(model.network, decoder)
        self._magnified: dict[Head, Head | None] = {}
        self.is_repeatable = self._scorer.is_repeatable()
        if not self.is_repeatable:
            model.warn(
                "Its output changes between identical calls (dropout or noise left in the graph?), "
                "so its findings may not reproduce."
            )
        elif self._scorer.overflows():
            model.warn(
                "Its int8 sums overflow on this CPU, which lacks VNNI, so its findings may hold "
                "only on such CPUs. For the results that others give, set exact_int8 = true in "
                "its [[models]] entry."
            )

    def verdict(self, inputs: Array, on_seeds: Answers | None = None) -> Answers:
        if not len(inputs):
            return np.empty(0, self.dtype)
        rows = self._scorer.untouched(inputs, self.model.encoder)
        return self.decoder.completed(self.decoder.decode(rows), inputs, self.model.encoder)

    def answers(self, inputs: Array, on_seeds: Answers | None = None) -> Answers:
        if not len(inputs) or self._scorer.is_large:
            return self.verdict(inputs)
        rows = self._scorer.runner(inputs, self.model.encoder)
        return self.decoder.completed(self.decoder.decode(rows), inputs, self.model.encoder)

    def groups(self, inputs: Array) -> list[Array]:
        """The rows that the graph, as it is, takes together."""
        if self.batching != "native":
            return list(np.arange(len(inputs))[:, None])
        return self._scorer.runner.groups(inputs, self.model.encoder)

    def decode(self, outputs: Outputs, inputs: Array) -> Answers:
        """The answers in what `Model.run` gave for these inputs."""
        if not len(inputs):
            return np.empty(0, self.dtype)
        names = self.decoder.outputs
        rows = np.array([self._scorer.row([each[name] for name in names]) for each in outputs])
        return self.decoder.completed(self.decoder.decode(rows), inputs, self.model.encoder)

    def remember(self, outputs: Outputs, inputs: Array) -> None:
        """Spare a large model the verdicts on inputs that `Model.run` has just given these for."""
        for each, single in zip(outputs, inputs, strict=True) if self._scorer.is_large else ():
            own = [each[name] for name in self.decoder.outputs]
            self._scorer.remembered(single[None], self.model.encoder, own)

    def no_answers(self, count: int) -> Answers:
        """Broken ones."""
        answers = np.zeros(count, self.dtype)
        answers[roles(answers)[0]] = np.nan
        return answers

    def with_encoder(self, encoder: Encoder) -> Self:
        """A twin that is fed otherwise. It shares these sessions, and gives only answers."""
        twin = copy.copy(self)
        twin.model = copy.copy(self.model)
        twin.model.encoder = encoder
        return twin

    def magnifying(self, other: "Head") -> "Head | None":
        """A twin whose gradient has the small differences to a copy's weights made large."""
        if other not in self._magnified:
            view = self.gradient and other.gradient and self.gradient.magnified(other.gradient)
            twin = copy.copy(self)
            twin._differentiation, twin._magnified = (view, None, ()), {}
            self._magnified[other] = twin if view else None
        return self._magnified[other]

    @property
    def batching(self) -> Batching:
        """How a batch can be run."""
        return self._scorer.runner.batching

    @property
    def no_batching_reason(self) -> str | None:
        return next(iter(self._scorer.obstacles), None) if self.batching == "loop" else None

    @property
    def gradient(self) -> "Gradient | None":
        """The torch view, if there is one that matches the runtime. First use imports torch."""
        return self._differentiation[0]

    @property
    def no_gradient_reason(self) -> str | None:
        return self._differentiation[1]

    @property
    def unsupported_operators(self) -> tuple[str, ...]:
        return self._differentiation[2]

    @cached_property
    def _differentiation(self) -> tuple["Gradient | None", str | None, tuple[str, ...]]:
        model = self.model
        try:
            gradient = differentiate(model.network, self.decoder, model.layers, model.device)
        except NoGradientError as error:
            return None, str(error), error.unsupported
        except DeviceError:
            raise
        except Exception as error:  # verdicts need no gradient
            return None, f"preparing it for torch failed ({error!r})", ()
        for warning in gradient.warnings:
            model.warn(warning)
        return gradient, None, ()
