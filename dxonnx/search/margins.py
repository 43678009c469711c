"""The leads whose least is the margin, and the step that raises that least one most."""

import numpy as np

from dxonnx.inputs.constraints.base import Constraint, NumericConstraint, per_input
from dxonnx.portable.arrays import Answers, Array
from dxonnx.search.strongest import BestSoFar

_REWEIGHTINGS = 7  # each halves the error of the weights, which matters most for near copies
_SHARES = np.linspace(0, 1, 17, dtype=np.float32)


class Margins:
    """Arrays have a row per part; see `Objective.parts`. A lone model's answer on its seed cannot
    be moved, so it is no part here."""

    def __init__(self, peaks: BestSoFar[Constraint]) -> None:
        self._state, self._objective = peaks.state, peaks.objective
        participants = peaks.state.ensemble.participants
        parts = self._objective.parts(len(participants))
        self._parts = [part for part in parts if any(participants[at].runs for at in part)]
        self._fixed = [part for part in parts if part not in self._parts]
        models = range(len(peaks.state.ensemble.heads))
        known = [peaks.state.has_gradient([model]) for model in models]
        self.any_gradient, self.all_gradients = any(known), all(known)

    def of(self, aims: Array, answers: Answers) -> Array:
        leads = [self._objective.margin(part, aims, answers[list(part)])[0] for part in self._parts]
        return _finite(np.stack(leads))

    def limit(self, rows: Array, aims: Array) -> Array:
        """The margin that an aim cannot pass, whatever the input."""
        limit, on_seeds = np.full(len(rows), np.inf), self._state.on_seeds[:, rows]
        for part in self._fixed:
            limit = np.minimum(limit, self._objective.margin(part, aims, on_seeds[list(part)])[0])
        return limit

    def with_gradients(self, rows: Array, aims: Array, inputs: Array) -> tuple[Array, Array]:
        leads, gradients = [], []
        for part in self._parts:

            def lead_of(
                some: slice, answers: Answers, part: tuple[int, ...] = part
            ) -> tuple[Array, Answers]:
                return self._objective.margin(part, aims[some], answers)

            lead, gradient = self._state.gradient_of(lead_of, part, rows, inputs)
            leads.append(lead)
            gradients.append(gradient)
        return _finite(np.stack(leads)), np.stack(gradients)


def merit(leads: Array) -> Array:
    """What an ascent by scores raises. The least lead alone has a ridge that single moves cannot
    follow, so the next lead counts too."""
    least, *others = np.sort(leads, axis=0)[:2]
    return 0.7 * least + 0.3 * others[0] if others else least


def _finite(leads: Array) -> Array:
    return np.nan_to_num(leads, nan=-1e30, posinf=1e30, neginf=-1e30)


def best_move(leads: Array, gradients: Array, down: Array, up: Array) -> tuple[Array, Array]:
    """The move between `down` and `up` that raises the least lead most, to first order, and the
    leads that it forecasts.

    Near copies have nearly opposite gradients, so a step along either undoes the other's lead.
    This is a linear programme. It is solved by bisecting the weights of its dual, and mixing in
    the corner that each set of weights asks for.
    """
    shape, (parts, count) = down.shape, leads.shape
    slopes = np.ascontiguousarray(gradients.reshape(parts, count, -1).transpose(1, 0, 2))
    down, width = down.reshape(count, -1), (up - down).reshape(count, -1)
    at_down, gains = leads.T + (slopes @ down[..., None])[..., 0], slopes * width[:, None]
    weights, rows = np.ones((count, 1, parts), slopes.dtype), np.arange(count)
    share, forecast = np.zeros_like(down), at_down
    for halving in range(_REWEIGHTINGS if parts > 1 else 1):
        corner = ((weights @ slopes)[:, 0] > 0).astype(down.dtype)
        there = at_down + (gains @ corner[..., None])[..., 0]
        mix = _best_mix(forecast.T, there.T)[0] if halving else np.ones(count, down.dtype)
        share += per_input(mix, share) * (corner - share)
        forecast = forecast + mix[:, None] * (there - forecast)
        weights[rows, 0, there.argmin(axis=1)] *= np.exp(1.5 * 0.55**halving)
    return (down + share * width).reshape(shape), forecast.T


def _best_mix(first: Array, second: Array) -> tuple[Array, Array]:
    """How far from one set of leads towards another the least is highest, and that least."""
    rows, change = np.arange(first.shape[1]), second - first
    low, high = first.argmin(axis=0), second.argmin(axis=0)
    closing = change[low, rows] - change[high, rows]
    crossing = (first[high, rows] - first[low, rows]) / np.where(closing > 0, closing, np.inf)
    shares = np.vstack([np.tile(_SHARES[:, None], len(rows)), crossing.clip(0, 1)])
    least = (first[:, None] + shares * change[:, None]).min(axis=0)
    best = least.argmax(axis=0)
    return shares[best, rows], least[best, rows]


def balance(
    peaks: BestSoFar[NumericConstraint],
    leads: Margins,
    rows: Array,
    aims: Array,
    ends: tuple[Array, Array],
    at_ends: tuple[Array, Array],
    tries: int = 2,
) -> None:
    """Judge the point between two inputs at which their leads would be even, where that promises
    a better margin. It is regula falsi, and needs onnxruntime alone."""
    (first, second), (at_first, at_second) = ends, at_ends
    for _ in range(tries):
        share, least = _best_mix(at_first, at_second)
        worth = (share > 0) & (share < 1) & (least > 1.05 * peaks.margin[rows])
        if not worth.any():
            return
        rows, aims, first, second = rows[worth], aims[worth], first[worth], second[worth]
        at_first, at_second = at_first[:, worth], at_second[:, worth]
        middle = first + per_input(share[worth], first) * (second - first)
        middle = peaks.constraint.domain.settle(
            middle, np.minimum(first, second), np.maximum(first, second)
        )
        at_middle = leads.of(aims, peaks.judge(rows, middle)[0])
        early = at_middle.argmin(axis=0) == at_first.argmin(axis=0)
        first[early], at_first[:, early] = middle[early], at_middle[:, early]
        second[~early], at_second[:, ~early] = middle[~early], at_middle[:, ~early]
