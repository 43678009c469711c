"""Whatever gives answers in an audit, and the gradients that it may have."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dxonnx.portable.arrays import Answers, Array


class Trace(Protocol):
    """One forward pass, which can be differentiated any number of times."""

    answers: Answers
    neurons: Array  # per input, the value of the neuron that was asked for

    def backward(self, by_answers: Answers, by_neurons: Array | None = None) -> Array:
        """The vector-Jacobian product, in the user's units. It is finite."""


class Differentiator(Protocol):
    """Any view of a model that gives gradients. It only proposes, so it may be rough."""

    batch_size: int

    @property
    def rough(self) -> "Differentiator":
        """A faster view that is good for a direction but not for small differences, or itself."""

    def forward(self, batch: Array, neurons: Array | None = None, scaled: bool = True) -> Trace:
        """`neurons` has one flat neuron index per row, or -1 for none."""


class Participant(Protocol):
    """`on_seeds` has the answers of all participants on each input's seed, moved along with the
    input. Without it, the inputs are seeds."""

    @property
    def name(self) -> str: ...

    @property
    def dtype(self) -> np.dtype[np.void]: ...

    @property
    def runs(self) -> int:
        """How many models it runs for each input."""

    @property
    def gradient(self) -> Differentiator | None: ...

    def verdict(self, inputs: Array, on_seeds: Answers | None = None) -> Answers:
        """From the untouched file, one input per call."""

    def answers(self, inputs: Array, on_seeds: Answers | None = None) -> Answers:
        """What `verdict` gives, up to rounding, by the fastest route."""


@dataclass(frozen=True)
class OwnAnswer:
    """A model's own answer on the seed, which stands against it where there is no other model."""

    model: Participant  # the first of the participants
    runs: int = 0
    gradient: None = None

    @property
    def name(self) -> str:
        return f"{self.model.name} on the seed"

    @property
    def dtype(self) -> np.dtype[np.void]:
        return self.model.dtype

    def verdict(self, inputs: Array, on_seeds: Answers | None = None) -> Answers:
        return self.model.verdict(inputs) if on_seeds is None else on_seeds[0]

    def answers(self, inputs: Array, on_seeds: Answers | None = None) -> Answers:
        return self.model.answers(inputs) if on_seeds is None else on_seeds[0]
