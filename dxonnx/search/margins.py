"""The loss that amplifying lowers: minus the margin, for each of the parts whose least it is.

Losses have a row per input and a column per part; see `Objective.parts`. The search for a first
split has one part, so the same loops serve both.
"""

import numpy as np

from dxonnx.inputs.constraints.base import NumericConstraint, per_input
from dxonnx.portable.arrays import Answers, Array
from dxonnx.search.iterates import Iterates
from dxonnx.search.strongest import BestSoFar

_REWEIGHTINGS = 7  # each halves the error of the weights, which matters most for near copies
_FIRST_REWEIGHTING, _REWEIGHTING_DECAY = 1.5, 0.55  # in logs; just over half, to undo a wrong one
_SHARES = np.linspace(0, 1, 17, dtype=np.float32)  # for where three parts meet; two meet exactly
_RUNNER_UP = 0.3  # the weight of the second highest loss; more gives up more of the highest for it
_WORTH_A_RUN = 1.05  # times the best margin; a point that promises less is not judged
_HUGE = 1e30  # stands for infinity, which would turn differences of losses into NaN


class MarginLoss:
    """A lone model's answer on its seed cannot be moved, so it is no part here."""

    def __init__(self, best: BestSoFar[NumericConstraint]) -> None:
        self.best, self.state, self.rng = best, best.state, best.rng
        participants = self.state.ensemble.participants
        parts = best.objective.parts(len(participants))
        self._parts = [part for part in parts if any(participants[at].runs for at in part)]
        self._fixed = [part for part in parts if part not in self._parts]
        models = range(len(self.state.ensemble.heads))
        known = [self.state.has_gradient([model]) for model in models]
        self.any_gradient, self.all_gradients = any(known), all(known)

    def aims(self, rows: Array, answers: Answers) -> Array:
        """The splits that these answers could be deepened into, the nearest first."""
        return self.best.objective.aims(answers, self.state.on_seeds[:, rows])

    def of(self, aims: Array, answers: Answers) -> Array:
        margin = self.best.objective.margin
        return _losses([margin(part, aims, answers[list(part)])[0] for part in self._parts])

    def wanted(self, rows: Array) -> Array:
        """The loss at which each row reaches its next level."""
        return -self.best.wanted(rows)

    def limit(self, rows: Array, aims: Array) -> Array:
        """The margin that an aim cannot pass, whatever the input."""
        limit, on_seeds = np.full(len(rows), np.inf), self.state.on_seeds[:, rows]
        for part in self._fixed:
            margin = self.best.objective.margin(part, aims, on_seeds[list(part)])[0]
            limit = np.minimum(limit, margin)
        return limit

    def with_gradients(self, rows: Array, aims: Array, inputs: Array) -> tuple[Array, Array]:
        margins, gradients = [], []
        for part in self._parts:

            def margin_of(
                some: slice, answers: Answers, part: tuple[int, ...] = part
            ) -> tuple[Array, Answers]:
                return self.best.objective.margin(part, aims[some], answers)

            margin, gradient = self.state.gradient_of(margin_of, part, rows, inputs, rough=True)
            margins.append(margin)
            gradients.append(gradient)
        return _losses(margins), -np.stack(gradients, axis=1)

    def at(self, batch: Iterates) -> Array:
        """Judge some inputs, and give their losses."""
        return self.of(batch.goals, self.best.judge(batch.rows, batch.inputs)[0])

    def balance(
        self, batch: Iterates, other: Array, losses: tuple[Array, Array], tries: int = 2
    ) -> None:
        """Judge the point between `batch.inputs` and `other` at which the parts' losses would be
        even, where that promises a better margin. It is regula falsi, and needs no gradient."""
        rows, aims, first, second = batch.rows, batch.goals, batch.inputs, other
        at_first, at_second = losses
        for _ in range(tries):
            share, highest = _best_mix(at_first, at_second)
            worth = (share > 0) & (share < 1) & (-highest > _WORTH_A_RUN * self.best.margin[rows])
            if not worth.any():
                return
            rows, aims, first, second = rows[worth], aims[worth], first[worth], second[worth]
            at_first, at_second = at_first[worth], at_second[worth]
            middle = first + per_input(share[worth], first) * (second - first)
            middle = self.best.constraint.domain.settle(
                middle, np.minimum(first, second), np.maximum(first, second)
            )
            at_middle = self.of(aims, self.best.judge(rows, middle)[0])
            early = at_middle.argmax(axis=1) == at_first.argmax(axis=1)
            first[early], at_first[early] = middle[early], at_middle[early]
            second[~early], at_second[~early] = middle[~early], at_middle[~early]


def combined(losses: Array) -> Array:
    """One loss per input, to compare tries by. The highest alone has a ridge that single moves
    cannot follow, so the next counts too."""
    if losses.shape[1] == 1:
        return losses[:, 0]
    second, highest = np.sort(losses, axis=1)[:, -2:].T
    return (1 - _RUNNER_UP) * highest + _RUNNER_UP * second


def best_move(losses: Array, gradients: Array, down: Array, up: Array) -> Array:
    """The move between `down` and `up` that lowers the highest loss most, to first order.

    Near copies have nearly opposite gradients, so a step along either undoes the other's margin.
    This is a linear programme. It is solved by bisecting the weights of its dual, and mixing in
    the corner that each set of weights asks for.
    """
    shape, (count, parts) = down.shape, losses.shape
    slopes = gradients.reshape(count, parts, -1)
    down, width = down.reshape(count, -1), (up - down).reshape(count, -1)
    at_down, changes = losses + (slopes @ down[..., None])[..., 0], slopes * width[:, None]
    weights, rows = np.ones((count, 1, parts), slopes.dtype), np.arange(count)
    share, forecast = np.zeros_like(down), at_down
    for halving in range(_REWEIGHTINGS):
        corner = ((weights @ slopes)[:, 0] < 0).astype(down.dtype)
        there = at_down + (changes @ corner[..., None])[..., 0]
        mix = _best_mix(forecast, there)[0] if halving else np.ones(count, down.dtype)
        share += per_input(mix, share) * (corner - share)
        forecast = forecast + mix[:, None] * (there - forecast)
        growth = np.exp(_FIRST_REWEIGHTING * _REWEIGHTING_DECAY**halving)
        weights[rows, 0, there.argmax(axis=1)] *= growth
    return (down + share * width).reshape(shape)


def _best_mix(first: Array, second: Array) -> tuple[Array, Array]:
    """How far from one set of losses towards another the highest is least, and that loss."""
    rows, change = np.arange(len(first)), second - first
    early, late = first.argmax(axis=1), second.argmax(axis=1)
    closing = change[rows, late] - change[rows, early]
    crossing = (first[rows, early] - first[rows, late]) / np.where(closing > 0, closing, np.inf)
    shares = np.vstack([np.tile(_SHARES[:, None], len(rows)), crossing.clip(0, 1)])
    highest = (first + shares[..., None] * change).max(axis=2)
    best = highest.argmin(axis=0)
    return shares[best, rows], highest[best, rows]


def _losses(margins: list[Array]) -> Array:
    return np.nan_to_num(-np.stack(margins, axis=1), nan=_HUGE, posinf=_HUGE, neginf=-_HUGE)
