"""Every model call that a search makes: counted, cut into batches, and kept within the time."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dxonnx.core.errors import ModelError
from dxonnx.core.space import Space
from dxonnx.model.participant import Participant
from dxonnx.portable.arrays import Answers, Array, stack
from dxonnx.search.guide import NeuronTerm

# Input values between two looks at the clock. More saves calls, but overshoots a time limit.
_VALUES_PER_BATCH, _VALUES_PER_GPU_BATCH = 2**20, 2**25

# From the rows in hand and a group's answers for them: a loss, and its gradient by the answers.
Loss = Callable[[slice, Answers], tuple[Array, Answers]]


class OutOfTime(Exception):
    """The time limit has passed."""


@dataclass
class Evaluator:
    space: Space
    deadline: float | None = None  # by `time.monotonic`
    evaluations: int = 0  # inputs run through one model, forwards or forwards and backwards
    on_batch: Callable[[], None] | None = None  # for showing progress
    on_gpu: bool = False  # whether onnxruntime runs there
    _divisor: int = 1  # of the batch size; it doubles with each out-of-memory error

    def check_time(self) -> None:
        if self.deadline is not None and time.monotonic() >= self.deadline:
            raise OutOfTime

    def answers(
        self, group: Sequence[Participant], inputs: Array, on_seeds: Answers | None = None
    ) -> Answers:
        """From onnxruntime, by the fastest route. Without `on_seeds`, the inputs are seeds."""
        answers = np.empty((len(group), len(inputs)), group[0].dtype)
        for rows in self.batches(len(inputs)):
            for at, participant in enumerate(group):
                answers[at, rows] = participant.answers(inputs[rows], _part(on_seeds, rows))
        self._count(group, inputs)
        return answers

    def gradient(
        self,
        group: Sequence[Participant],
        inputs: Array,
        on_seeds: Answers | None,
        loss_of: Loss,
        terms: Sequence[NeuronTerm | None],
        *,
        rough: bool = False,
    ) -> tuple[Array, Array]:
        """The loss, and the gradient by the inputs of that loss plus each participant's term.

        A participant without a gradient adds its answers and nothing more.
        """
        loss, gradient = np.empty(len(inputs)), np.zeros_like(inputs)
        views = filter(None, (participant.gradient for participant in group))
        size = min((view.batch_size for view in views), default=len(inputs))
        while True:
            try:
                for rows in self.batches(len(inputs), size // self._divisor):
                    loss[rows], gradient[rows] = _differentiate(
                        group, inputs, on_seeds, rows, loss_of, terms, rough
                    )
                break
            except MemoryError:
                if size <= self._divisor:
                    names = " and ".join(participant.name for participant in group)
                    raise ModelError(f"{names}: out of memory even for one input") from None
                self._divisor *= 2
        self._count(group, inputs)
        if not np.isfinite(gradient.sum()):
            np.nan_to_num(gradient, copy=False, posinf=0, neginf=0)
        return loss, gradient

    def batches(self, count: int, most: int | None = None) -> Iterator[slice]:
        """Even batches of at most `most` rows, for as long as there is time."""
        if most is None:
            most = (_VALUES_PER_GPU_BATCH if self.on_gpu else _VALUES_PER_BATCH) // self.space.size
        parts = -(-count // max(1, most))
        for part in range(parts):
            self.check_time()
            if self.on_batch:
                self.on_batch()
            yield slice(count * part // parts, count * (part + 1) // parts)

    def _count(self, group: Sequence[Participant], inputs: Array) -> None:
        self.evaluations += len(inputs) * sum(participant.runs for participant in group)


def _part(on_seeds: Answers | None, rows: slice) -> Answers | None:
    return None if on_seeds is None else on_seeds[:, rows]


def _differentiate(
    group: Sequence[Participant],
    inputs: Array,
    on_seeds: Answers | None,
    rows: slice,
    loss_of: Loss,
    terms: Sequence[NeuronTerm | None],
    rough: bool,
) -> tuple[Array, Array | float]:
    traces, answers = {}, []
    for at, (participant, term) in enumerate(zip(group, terms, strict=True)):
        if (view := participant.gradient) is None:
            answers.append(participant.answers(inputs[rows], _part(on_seeds, rows)))
            continue
        view = view.rough if rough else view
        traces[at] = (
            view.forward(inputs[rows], term.neurons[rows], term.scaled)
            if term
            else view.forward(inputs[rows])
        )
        answers.append(traces[at].answers)
    loss, by_answers = loss_of(rows, stack(answers))
    gradient: Array | float = 0.0
    for at, trace in traces.items():
        term = terms[at]
        by_neurons = term.slope(rows, trace.neurons) if term else None
        gradient = gradient + trace.backward(by_answers[at], by_neurons)
    return loss, gradient
