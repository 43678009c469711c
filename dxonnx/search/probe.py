"""Every model call that a search makes: counted, cut into batches, and kept within the time."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dxonnx.errors import ModelError
from dxonnx.findings import Panel
from dxonnx.inputs import Array
from dxonnx.search.guide import Pull

if TYPE_CHECKING:
    from dxonnx.model.gradient import Gradient

_VALUES_PER_BATCH = 2**20  # of input, for onnxruntime between two looks at the clock

# From the rows in hand and a team's scores for them: a loss, and its gradient by those scores.
Objective = Callable[[slice, Array], tuple[Array, Array]]


class OutOfTime(Exception):
    """The time limit has passed."""


@dataclass
class Probe:
    panel: Panel
    deadline: float | None = None  # by `time.monotonic`
    evaluations: int = 0  # inputs run through one model, forwards or forwards and backwards
    _squeeze: int = 1  # doubles with each out-of-memory error

    def check_time(self) -> None:
        if self.deadline is not None and time.monotonic() >= self.deadline:
            raise OutOfTime

    def has_gradient(self, team: Sequence[int]) -> bool:
        return any(self.panel.models[model].gradient for model in team)

    def scores(self, inputs: Array, team: Sequence[int] | None = None) -> Array:
        """Scores from onnxruntime, for all models or for a team."""
        models = self.panel.models if team is None else [self.panel.models[at] for at in team]
        scores = np.empty((len(models), len(inputs), models[0].width))
        for rows in self.batches(len(inputs)):
            for at, model in enumerate(models):
                scores[at, rows] = model.scores(inputs[rows])
        self.evaluations += len(models) * len(inputs)
        return scores

    def gradient(
        self, team: Sequence[int], inputs: Array, objective: Objective, pulls: Sequence[Pull] = ()
    ) -> tuple[Array, Array]:
        """The objective's loss, and the gradient of that loss plus the pulls, by the inputs.

        A model without a gradient adds its scores and nothing more.
        """
        loss, gradient = np.empty(len(inputs)), np.zeros_like(inputs)
        views = [self.panel.models[model].gradient for model in team]
        size = min((view.batch_size for view in views if view), default=len(inputs))
        while True:
            try:
                for rows in self.batches(len(inputs), size // self._squeeze):
                    loss[rows], gradient[rows] = self._differentiate(
                        team, views, inputs, rows, objective, pulls
                    )
                break
            except MemoryError:
                if size <= self._squeeze:
                    names = " and ".join(self.panel.models[model].name for model in team)
                    raise ModelError(f"{names}: out of memory even for one input") from None
                self._squeeze *= 2
        self.evaluations += len(team) * len(inputs)
        if not np.isfinite(gradient.sum()):
            np.nan_to_num(gradient, copy=False, posinf=0, neginf=0)
        return loss, gradient

    def _differentiate(
        self,
        team: Sequence[int],
        views: Sequence["Gradient | None"],
        inputs: Array,
        rows: slice,
        objective: Objective,
        pulls: Sequence[Pull],
    ) -> tuple[Array, Array | float]:
        pull_on = {pull.model: pull for pull in pulls}
        traces, scores = {}, []
        for model, view in zip(team, views, strict=True):
            if view is None:
                scores.append(self.panel.models[model].scores(inputs[rows]))
                continue
            pull = pull_on.get(model)
            traces[model] = (
                view.forward(inputs[rows], pull.neurons[rows], pull.scaled)
                if pull
                else view.forward(inputs[rows])
            )
            scores.append(traces[model].scores)
        loss, by_scores = objective(rows, np.stack(scores))
        gradient: Array | float = 0.0
        for model, trace in traces.items():
            pull = pull_on.get(model)
            by_neurons = pull.slope(rows, trace.neurons) if pull else None
            gradient = gradient + trace.backward(by_scores[team.index(model)], by_neurons)
        return loss, gradient

    def batches(self, count: int, most: int | None = None) -> Iterator[slice]:
        """Even batches of at most `most` rows, for as long as there is time."""
        if most is None:
            most = _VALUES_PER_BATCH // self.panel.models[0].space.size
        parts = -(-count // max(1, most))
        for part in range(parts):
            self.check_time()
            yield slice(count * part // parts, count * (part + 1) // parts)
