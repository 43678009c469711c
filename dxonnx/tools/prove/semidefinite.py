"""The semidefinite bound on a circuit in one box (Raghunathan et al., 2018), through its dual.

Linear bounds let every unstable neuron be at its worst at once. This one knows that `y = relu(z)`
means `y (z - y) = 0`. Terms that are never negative are added to the objective, each with a
multiplier, until it is concave, and then its peak is a bound. Any multipliers give a true bound.
So they are tuned in float32, and only a bound that was then computed in float64 is believed.
"""

import math
from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from dxonnx.tools.prove.bounds import Net, Pass, Ranges
from dxonnx.tools.prove.clock import Deadline

_MUCH_WORK, _MOST_WORK = 2**29, 2**31  # products in a step: a query takes one second, or several
_MOST_VALUES = 2**23  # unstable neurons times all neurons, which is some hundred megabytes
_OWN_ROUNDING = 1e-10  # for each neuron, far more than the float64 sums and factors can lose
_TINY = 1e-12  # the least multiplier, so that none divides by zero
# A barrier keeps the search off the edge of concavity, where it would stick, and more weakly keeps
# the multipliers off 0. Its weight is halved after a round of steps that gains little, or that
# leaves it above its first share of the bound. At the last share, the search gives up.
_FIRST_SHARE, _LAST_SHARE, _OFF_ZERO, _ROUND, _LITTLE = 0.02, 0.0003, 0.01, 10, 0.03
_MEMORY, _FIRST_RATE, _BACKING = 20, 0.05, 0.4  # of L-BFGS, and of its line search


class _Terms(NamedTuple):
    """With inputs `x` from -1 to 1, and the unstable ReLUs' outputs `y` from 0 to `tops`.

    Their inputs are from `low` to `high` above `on_inputs @ x + on_relus @ y`, in a range that
    is 2 wide. The query needs `rows @ (x, y) + offsets >= 0`.
    """

    on_inputs: Tensor
    on_relus: Tensor
    low: Tensor
    high: Tensor
    tops: Tensor
    rows: Tensor
    offsets: Tensor


class _Peak(NamedTuple):
    bound: float
    barrier: float
    gradients: tuple[Tensor, Tensor]  # of those two
    inputs: Tensor  # at which it lies
    rounding: float  # the most by which the bound is off, if it was computed in float64


class Relaxation:
    """Stable neurons are multiplied out, with their allowances for rounding."""

    @staticmethod
    def fits(net: Net, ranges: Ranges) -> bool:
        count = sum(int(ranges.lines(at)[2].sum()) for at in net.relus)
        free = int((ranges.high[0] > ranges.low[0]).sum())
        return 0 < count**2 * (count + free) <= _MOST_WORK and count * net.size <= _MOST_VALUES

    def __init__(self, net: Net, ranges: Ranges) -> None:
        low, high = ranges.low[0], ranges.high[0]
        self._net, self._middle, self._radius = net, (low + high) / 2, (high - low)[0, 0] / 2
        self._cut, self._free = ranges.cut_at(self._middle, net.relus), self._radius > 0
        self._unstable = {at: ranges.lines(at)[2][0, 0].nonzero()[:, 0] for at in net.relus}
        bottoms, tops = (
            torch.cat([side[at][0, 0, own] for at, own in self._unstable.items()])
            for side in (ranges.low, ranges.high)
        )
        self._units = units = (tops - bottoms) / 2
        parts = [
            self._affine(at, 1.0 * (own[:, None] == torch.arange(len(net.biases[at]))))
            for at, own in self._unstable.items()
            if len(own)
        ]
        weights, least, most = map(torch.cat, zip(*parts, strict=True))
        on_inputs, on_relus = (weights / units[:, None]).tensor_split([-len(units)], 1)
        self._neurons = on_inputs, on_relus, least / units, most / units, tops / units
        self.is_slow = len(units) * weights.numel() > _MUCH_WORK

    def _affine(self, top: int, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Rows of a layer as weights on `(x, y)`, and the least and the most that is added."""
        made = Pass(self._net, self._cut, top, torch.cat([rows, -rows])[None].double(), {})
        count, (least, most) = len(rows), made.bound[0].chunk(2)
        on_relus = [
            made.on_relus[at][0, :count, own]
            if at in made.on_relus
            else torch.zeros(count, len(own))
            for at, own in self._unstable.items()
        ]
        on_inputs = (made.on_inputs[0, :count] * self._radius)[:, self._free]
        return torch.cat([on_inputs, torch.cat(on_relus, 1) * self._units], 1), least, -most

    def nearest(
        self, rows: Tensor, levels: Tensor, mix: Tensor, deadline: Deadline
    ) -> Tensor | None:
        """`None` if `rows @ outputs >= levels` holds nowhere. Else the input that came nearest."""
        weights, _, most = self._affine(self._net.last, rows)
        scale = (mix.double() @ weights).abs().mean().clamp(min=_TINY)
        exact = _Terms(*self._neurons, weights / scale, (most - levels) / scale)
        rough = _Terms(*(each.float().contiguous() for each in exact))
        size, count = weights.shape[1], len(self._units)
        shares = ((mix + 0.01) * size).sqrt()  # no multiplier may be 0
        roots = torch.cat([torch.full((size,), 2.0), torch.ones(4 * count), shares])
        inputs = _descend(rough, exact, roots, deadline)
        if inputs is None:
            return None
        moves = torch.zeros_like(self._radius).masked_scatter(self._free, inputs.double())
        return self._middle[0, 0] + self._radius * moves.nan_to_num().clamp(-1, 1)


def _descend(rough: _Terms, exact: _Terms, roots: Tensor, deadline: Deadline) -> Tensor | None:
    """L-BFGS, which backs off where there is no peak. A library's line search fails there."""
    while (peak := _peak(rough, roots)) is None:
        roots[: rough.rows.shape[1]] *= 1.3
        if deadline.has_passed or not roots.isfinite().all():
            return torch.zeros(rough.on_inputs.shape[1])
    history, weight = deque[tuple[Tensor, Tensor]](maxlen=_MEMORY), _FIRST_SHARE * abs(peak.bound)
    while weight > _LAST_SHARE * (before := abs(peak.bound)):
        step = None
        for _ in range(_ROUND):
            if deadline.has_passed:
                return peak.inputs
            gradient = torch.add(*peak.gradients, alpha=weight)
            step = -_newton(gradient, history) if step is None else step * _BACKING
            trial = _peak(rough, roots + step)
            if trial and trial.bound - peak.bound < weight * (peak.barrier - trial.barrier):
                if step @ (change := torch.add(*trial.gradients, alpha=weight) - gradient) > 0:
                    history.append((step, change))
                roots, peak, step = roots + step, trial, None
                sure = _peak(exact, roots.double()) if peak.bound < 0 else None
                if sure and sure.bound + sure.rounding < 0:
                    return None
        if weight > _FIRST_SHARE * peak.bound or peak.bound > (1 - _LITTLE) * before:
            weight /= 2
    return peak.inputs


def _newton(gradient: Tensor, history: deque[tuple[Tensor, Tensor]]) -> Tensor:
    """The gradient over the curvature that the last steps and their changes of gradient show."""
    if not history:
        return gradient * _FIRST_RATE
    result, shares = gradient.numpy().copy(), []
    pairs = [(step.numpy(), change.numpy()) for step, change in history]
    for step, change in reversed(pairs):
        shares.append(step @ result / (step @ change))
        result -= shares[-1] * change
    step, change = pairs[-1]
    result *= step @ change / (change @ change)
    for step, change in pairs:
        result += (shares.pop() - change @ result / (step @ change)) * step
    return torch.from_numpy(result)


def _peak(terms: _Terms, roots: Tensor) -> _Peak | None:
    """`None` if the sum is not concave. The multipliers are the squares of `roots`, on

        box: 1 - x²     cap: y (tops - y)     hinge: y (z - y)
        floor: y        ramp: y - z           chord: tops / 2 (z + 2 - tops) - y

    and on the query's rows. The peak over `x` has a closed form, which leaves a matrix for `y`.
    """
    on_inputs, on_relus, low, high, tops, rows, offsets = terms
    (count, free), squares, slopes = on_inputs.shape, roots.square() + _TINY, tops / 2
    box, cap, hinge, floor, ramp, chord, mix = squares.split([free, *[count] * 5, len(rows)])
    total, on_z, lifts = mix.sum(), chord * slopes - ramp, slopes * (high + 2 - tops)
    linear_x, linear_y = (mix / total @ rows).split([free, count])
    linear_x = linear_x + on_z @ on_inputs
    linear_y = linear_y + on_z @ on_relus + cap * tops + hinge * high + floor + ramp - chord
    cross, within = on_inputs * (hinge / 2)[:, None], on_relus * (hinge / 2)[:, None]
    follows, diagonal = cross / box, cap + hinge
    curvature = torch.addmm(diagonal.diag() - within - within.T, follows, cross.T, alpha=-1)
    factor, failure = torch.linalg.cholesky_ex(curvature)
    if failure:
        return None
    pull = (linear_y + follows @ linear_x)[:, None] / 2
    solved = torch.linalg.solve_triangular(factor, pull, upper=False)
    rise = box.sum() + (linear_x.square() / box).sum() / 4 + solved.square().sum()
    bound = float(rise + mix / total @ offsets + chord @ lifts - ramp @ low)
    logs = diagonal.log().sum() - 2 * factor.diagonal().log().sum()
    barrier = float(logs - _OFF_ZERO * (squares.log().sum() - len(rows) * total.log()))
    if not math.isfinite(bound + barrier):
        return None

    inverse = torch.cholesky_inverse(factor)
    y = (inverse @ pull)[:, 0]
    x = linear_x / box / 2 + y @ follows
    z, excess = on_inputs @ x + on_relus @ y, rows @ torch.cat([x, y]) + offsets
    values = [1 - x * x, y * (tops - y), y * (z + high - y), y, y - z - low, slopes * z + lifts - y]
    values.append((excess - mix / total @ excess) / total)
    with_x, own = inverse @ follows, 1 / diagonal - inverse.diagonal()
    with_z = (with_x * on_inputs).sum(1) + (inverse * on_relus).sum(1)
    spreads = [-(with_x * follows).sum(0), own, own + with_z, x.new_zeros(3 * count)]
    spreads.append(torch.ones_like(mix) * (_OFF_ZERO * len(rows) / total))
    gradients = (
        2 * roots * torch.cat(values),
        2 * roots * (torch.cat(spreads) - _OFF_ZERO / squares),
    )

    rounding = math.inf
    if roots.dtype == torch.float64:
        sizes = 4 + on_inputs.abs().sum(1) + on_relus.abs().sum(1) + low.abs() + high.abs()
        size = rise + (cap + hinge + floor + ramp + chord) @ sizes
        rounding = _OWN_ROUNDING * count * float(size + rows.abs().sum() + offsets.abs().sum())
    return _Peak(bound, barrier, gradients, x, rounding)
