"""Rule out every way of splitting the models within a box: by bounds, then by branch and bound."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from dxonnx.tools.prove.bounds import Adam, ByLayer, Net, Pass, Ranges
from dxonnx.tools.prove.cases import Cases, Queries, held_both_ways, paired
from dxonnx.tools.prove.clock import Deadline
from dxonnx.tools.prove.ranges import ranges_of
from dxonnx.tools.prove.semidefinite import Relaxation

_CERTAIN = 1e-9  # a bound counts from here up, not from 0, for the last float64 sums
_FIRST_STEPS, _STEPS, _NEURON_STEPS = 20, 6, 8  # of tuning: whole box, a part, a neuron's range
_SLOPE_RATE, _PULL_RATE, _MIX_RATE, _DECAY = 0.4, 2.0, 0.1, 0.8  # of Adam
_FEW_INPUTS = 12  # up to this many free values, halving the box beats splitting neurons
_BATCH, _BATCH_VALUES = 128, 2**20  # the most cases in one pass, and values of all their layers
_TRIALS = 3  # neurons for which both halves are bounded before one is chosen
_HEAD_START = 1  # seconds of branching, which settle an easy seed before a slow bound would
_CLIMB_STEPS, _CLIMB_DECAY = 40, 0.9  # of PGD on one query, from a quarter of the box down

Result = Literal["bounds", "branching", "found", "open"]


class Solver:
    """One box. `propose` gets inputs that seem to split the models, and says whether one does."""

    def __init__(
        self, net: Net, ranges: Ranges, whole: Tensor, propose: Callable[[Tensor], bool]
    ) -> None:
        self._net, self._root, self._whole, self._propose = net, ranges, whole, propose
        self._widths = [len(net.biases[at]) for at in net.relus]
        self._halves_box = int((ranges.high[0] > ranges.low[0]).sum()) <= _FEW_INPUTS
        self._batch = max(2, min(_BATCH, _BATCH_VALUES // net.size))
        self._is_tight = False

    def survivors(self, queries: Queries) -> list[int]:
        """The queries that bounds on the whole box do not rule out."""
        return self._bounded(queries).query.tolist()

    def _bounded(self, queries: Queries) -> Cases:
        self._queries, count, root = queries, len(queries.rows), self._root
        slopes = self._flat({at: root.usual_slopes(at) for at in self._net.relus}, count).float()
        low, high = (each[0][0].expand(count, -1) for each in (root.low, root.high))
        none = torch.zeros_like(slopes)
        cases = Cases(
            torch.arange(count), queries.mix.float(), low.float(), low, high, none, slopes, none
        )
        return self._unproved(cases, root, _FIRST_STEPS)[0]

    def solve(self, queries: Queries, deadline: Deadline) -> Result:
        """From cheap to dear. The first bounds are computed whatever the time."""
        cases = self._bounded(queries)
        if len(cases) and not (self._halves_box or deadline.has_passed):
            if self._finds(cases.point.double(), cases.query, _CLIMB_STEPS):
                return "found"
            if not self._is_tight:
                low, high, self._is_tight = self._root.low[0][0], self._root.high[0][0], True
                self._root = ranges_of(self._net, low, high, deadline, _NEURON_STEPS)
            cases = self._unproved(cases, self._root, _FIRST_STEPS)[0]
            if len(cases) and Relaxation.fits(self._net, self._root):
                return self._relaxed(cases, deadline)
        return self._branched(cases, deadline) if len(cases) else "bounds"

    def _relaxed(self, cases: Cases, deadline: Deadline) -> Result:
        """By the semidefinite bound, the hardest query first. What it leaves is branched."""
        relaxation, left = Relaxation(self._net, self._root), list[int]()
        brief = min(deadline, Deadline(_HEAD_START))
        if relaxation.is_slow and (result := self._branched(cases, brief)) != "open":
            return result
        for at, query in reversed(list(enumerate(cases.query))):
            if deadline.has_passed:
                return "open"
            rows, levels = self._queries.rows[query], self._queries.levels[query]
            if (point := relaxation.nearest(rows, levels, cases.mix[at], deadline)) is not None:
                if self._finds(point[None], query[None], _CLIMB_STEPS):
                    return "found"
                left.insert(0, at)
        return self._branched(cases[torch.tensor(left)], deadline) if left else "bounds"

    def _branched(self, cases: Cases, deadline: Deadline) -> Result:
        stack = [cases]
        while stack and not deadline.has_passed:
            cases = self._popped(stack)
            if self._halves_box:
                ranges = ranges_of(self._net, cases.low, cases.high, deadline)
            else:
                ranges = self._held(cases.signs)
            cases, ranges = self._unproved(cases, ranges, _STEPS)
            if len(cases):
                last = self._pass(cases, ranges.changed(Tensor.float), self._net.rough)
                corners = torch.where(last.on_inputs[:, 0] > 0, cases.low, cases.high)
                inner = self._middles(cases) if self._halves_box else cases.point.double()
                if self._finds(torch.cat([corners, inner]), cases.query.repeat(2)):
                    return "found"
                if self._halves_box and bool((cases.low == cases.high).all(1).any()):
                    return "open"  # on a single input, the allowance for rounding decides
                split = self._by_input if self._halves_box else self._by_neuron
                stack.append(split(cases, last))
        return "open" if stack else "branching"

    def _popped(self, stack: list[Cases]) -> Cases:
        """The newest first, which keeps the stack small and leads down to a counterexample."""
        parts, room = [], self._batch
        while stack and room:
            top = stack.pop()
            if len(top) > room:
                stack.append(top[:-room])
            parts.append(top[-room:])
            room -= len(parts[-1])
        return Cases.joined(parts)

    def _flat(self, parts: ByLayer, count: int) -> Tensor:
        """A layer that the outputs do not read has zeros."""
        columns = [
            parts[at][:, 0].expand(count, -1) if at in parts else torch.zeros(count, width)
            for at, width in zip(self._net.relus, self._widths, strict=True)
        ]
        return torch.cat([torch.zeros(count, 0), *columns], 1)

    def _by_layer(self, flat: Tensor) -> ByLayer:
        parts = flat[:, None].split(self._widths, -1) if self._widths else ()
        return dict(zip(self._net.relus, parts, strict=True))

    def _held(self, signs: Tensor) -> Ranges:
        low, high = dict(self._root.low), dict(self._root.high)
        for at, own in self._by_layer(signs).items():
            low[at] = torch.where(own > 0, low[at].clamp(min=0), low[at])
            high[at] = torch.where(own < 0, high[at].clamp(max=0), high[at])
        return Ranges(low, high, self._root.slack)

    def _pass(self, cases: Cases, ranges: Ranges, net: Net) -> Pass:
        """Its bound is on how far the mix of a query's rows falls short."""
        mix, queries = cases.mix.to(net.dtype)[:, None], self._queries
        rows, levels = (each[cases.query].to(net.dtype) for each in (queries.rows, queries.levels))
        slopes, pulls = (
            self._by_layer(each.to(net.dtype)) for each in (cases.slopes, cases.pulls * cases.signs)
        )
        made = Pass(net, ranges, net.last, -mix @ rows, slopes, pulls)
        made.bound += (mix[:, 0] * levels).sum(1, keepdim=True)
        return made

    def _unproved(self, cases: Cases, ranges: Ranges, steps: int) -> tuple[Cases, Ranges]:
        """The hardest come last."""
        cases, bounds = self._tuned(cases, ranges.changed(Tensor.float), steps)
        is_proved = torch.zeros(len(cases), dtype=torch.bool)
        if len(rows := (bounds > 0).nonzero()[:, 0]):
            exact = self._pass(cases[rows], ranges.rows(rows), self._net).bound[:, 0]
            is_proved[rows] = (exact > _CERTAIN) & exact.isfinite()
        order = bounds.argsort(descending=True)
        order = order[~is_proved[order]]
        return cases[order], ranges.rows(order)

    def _tuned(self, cases: Cases, ranges: Ranges, steps: int) -> tuple[Cases, Tensor]:
        count, net, queries = len(cases), self._net.rough, self._queries
        rows, levels = queries.rows[cases.query].float(), queries.levels[cases.query].float()
        kept = [each.clone() for each in (cases.mix, cases.slopes, cases.pulls)]
        mix, slopes, pulls = tuners = [Adam(each.clone()) for each in kept]
        trial = replace(cases, mix=mix.values, slopes=slopes.values, pulls=pulls.values)
        best, is_held = torch.full((count,), -torch.inf), bool(cases.signs.any())
        point = cases.point.clone()
        for step in range(steps + 1):
            made = self._pass(trial, ranges, net)
            better = (made.bound[:, 0] > best).nonzero()[:, 0]
            best[better] = made.bound[better, 0]
            for own, tuner in zip(kept, tuners, strict=True):
                own[better] = tuner.values[better]
            if step == steps or bool((best > 0).all()):
                break
            values, decay = made.values(), _DECAY**step
            z, on_relus = self._flat(values, count), self._flat(made.on_relus, count)
            point.lerp_(made.corner[:, 0], 2 / (step + 2))
            slopes.step(on_relus.clamp(min=0) * z, _SLOPE_RATE * decay).clamp_(0, 1)
            if is_held:  # a multiplier is of the size of the coefficients around it
                sizes = {
                    at: own.abs().mean(-1, keepdim=True).expand_as(own)
                    for at, own in made.on_relus.items()
                }
                rate = self._flat(sizes, count) * (_PULL_RATE * decay)
                pulls.step(-cases.signs * z, rate).clamp_(min=0)
            if rows.shape[1] > 1:
                short = levels - (rows * values[net.last]).sum(-1) - made.bound
                shares = mix.step(short, _MIX_RATE * decay).clamp_(min=0)
                shares /= shares.sum(1, keepdim=True).clamp(min=_CERTAIN)
        return replace(cases, mix=kept[0], slopes=kept[1], pulls=kept[2], point=point), best

    def _finds(self, points: Tensor, query: Tensor, steps: int = 0) -> bool:
        """Tries an input for each query, after steps of PGD on the row that is furthest off."""
        net, low, high = self._net.rough, self._root.low[0][0], self._root.high[0][0]
        rows, levels = self._queries.rows[query].float(), self._queries.levels[query]
        for step in range(steps + 1):
            if step == steps:
                points = torch.where(self._whole, points.round(), points)
            values = net.values(points.float()[:, None])
            excess, worst = ((rows * values[net.last]).sum(-1) - levels).min(1)
            if step < steps:
                at_points = Ranges(values, values, {at: 0 * each for at, each in values.items()})
                row = rows[torch.arange(len(rows)), worst, None]
                signs = Pass(net, at_points, net.last, row, {}).on_inputs[:, 0].sign()
                points = (points + signs * (high - low) / 4 * _CLIMB_DECAY**step).clamp(low, high)
        order = excess.argsort(descending=True)
        return bool(excess[order[0]] > 0) and self._propose(points[order[excess[order] > 0]])

    def _middles(self, cases: Cases) -> Tensor:
        middles = (cases.low + cases.high) / 2
        return torch.where(self._whole & (cases.high > cases.low), middles.floor(), middles)

    def _by_input(self, cases: Cases, last: Pass) -> Cases:
        """A value with no weight in the bound may still be what makes the neurons unstable."""
        weights = last.on_inputs[:, 0].abs().double().nan_to_num()
        root = (self._root.high[0] - self._root.low[0])[0]
        widths = cases.high - cases.low
        effect = weights * widths
        score = effect / effect.amax(1, keepdim=True).clamp(min=1e-300)
        shares = widths / root.clamp(min=1e-300)
        score += shares / shares.amax(1, keepdim=True)
        is_cut = torch.nn.functional.one_hot(score.argmax(1), widths.shape[1]).bool()
        middles = self._middles(cases)
        lower = replace(cases, high=torch.where(is_cut, middles, cases.high))
        upper = replace(cases, low=torch.where(is_cut, middles + self._whole, cases.low))
        return paired(lower, upper)

    def _by_neuron(self, cases: Cases, last: Pass) -> Cases:
        """Filtered smart branching (De Palma et al., 2021): of the neurons whose upper lines cost
        the bound most, the one whose halves gain most. With none left, tuning goes on."""
        count, relus = len(cases), self._net.relus
        intercepts = self._flat({at: self._root.lines(at)[1] for at in relus}, count).float()
        weights = self._flat(last.on_relus, count).nan_to_num()
        is_free = (intercepts > 0) & (cases.signs == 0)
        is_leaf = ~is_free.any(1)
        if bool(is_leaf.all()):
            return cases
        costs = intercepts * (weights.abs() * 1e-3 - weights.clamp(max=0))
        top = torch.where(is_free, costs, -1).topk(min(_TRIALS, costs.shape[1]))
        gains = []
        for neurons in top.indices.T:
            halves = held_both_ways(cases, neurons)
            ranges = self._held(halves.signs).changed(Tensor.float)
            gains.append(self._pass(halves, ranges, self._net.rough).bound.view(count, 2).mean(1))
        ranked = torch.where(top.values >= 0, torch.stack(gains, 1).nan_to_num(), -torch.inf)
        chosen = top.indices.gather(1, ranked.argmax(1, keepdim=True))[:, 0]
        return Cases.joined([cases[is_leaf], held_both_ways(cases[~is_leaf], chosen[~is_leaf])])
