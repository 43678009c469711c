"""Where amplifying starts its descents, for constraints that are boxes.

The first deepens the split that was found. Seeds whose next level is still in reach then start
again. Models without a gradient are pushed by their scores.
"""

import numpy as np

from dxonnx.inputs.constraints.region import Region
from dxonnx.portable.arrays import Answers, Array
from dxonnx.search.iterates import Iterates
from dxonnx.search.margins import MarginLoss
from dxonnx.search.strategies import square
from dxonnx.search.strategies.pgd import RaiseMargin, descend
from dxonnx.search.strongest import BestSoFar

# More of any of these reach a higher level on more seeds, and take longer.
_STEPS, _LARGE_STEPS, _NEAR_COPY_STEPS = 8, 3, 4
_TRANSFER_ROUNDS, _TARGET_ROUNDS, _AIMS_AT_ONCE = 4, 2, 2
_DONORS = 6  # other seeds whose changes are tried before a restart, at a run of every model each
_GROWTH = 1.5  # of the widest gap so far, which a restart may bring; more restarts more seeds
_LEAP = 10  # the same for the first descent, which starts where the gap was not sought
_PAYS = 0.04  # a round that raises a smaller share of its seeds is the last of its kind
_FEW = 0.02  # restarts end when this share is left, since a call costs as much for few as for many


def amplify(best: BestSoFar[Region]) -> None:
    starts, rows = _Starts(best), best.rows[best.goes_on(best.rows, _LEAP, is_early=True)]
    if starts.margins.any_gradient and len(rows):
        starts.deepen_from(rows, best.points[rows], best.answers[:, rows])
        starts.restart(rows)
    if not starts.margins.all_gradients and len(rows := rows[best.may_grow(rows)]):
        batch = starts.towards_nearest(rows, best.points[rows], best.answers[:, rows])
        square.amplify(starts.margins, batch)


class _Starts:
    def __init__(self, best: BestSoFar[Region]) -> None:
        self.best, self.state, self.margins = best, best.state, MarginLoss(best)

    def towards_nearest(self, rows: Array, inputs: Array, answers: Answers) -> Iterates:
        """Some inputs in their boxes, aimed at the split that their answers are nearest to."""
        seeds, aims = self.state.seeds[rows], self.margins.aims(rows, answers)[0]
        low, high = self.state.constraint.box(seeds, np.abs(inputs - seeds))
        return Iterates(rows, aims, low, high, np.clip(inputs, low, high))

    def deepen_from(self, rows: Array, inputs: Array, answers: Answers) -> None:
        batch = self.towards_nearest(rows, inputs, answers)
        gradients = self.margins.with_gradients(rows, batch.goals, batch.inputs)[1]
        self._deepen(batch, (self.margins.of(batch.goals, answers), gradients))

    def _deepen(self, batch: Iterates, first: tuple[Array, Array]) -> None:
        state, steps = self.state, _STEPS
        if state.is_large:
            steps = _NEAR_COPY_STEPS if state.surrogate else _LARGE_STEPS
        descend(RaiseMargin(self.margins, state), batch, first, state.budget(steps))

    def restart(self, rows: Array) -> None:
        """Transfer while that raises levels, and then try other aims while that does."""
        best, state = self.best, self.state
        split = np.flatnonzero(best.margin > 0)  # with the rows of earlier stages
        few = _FEW * len(split) / state.settings.effort
        for start, usual in ((self._transfer, _TRANSFER_ROUNDS), (self._retarget, _TARGET_ROUNDS)):
            rounds = state.budget(usual)
            if state.is_large:  # one round costs more than the whole search, so takes more effort
                rounds -= usual
            for done in range(rounds):
                rows = rows[best.may_rise(rows, _GROWTH)]
                if not len(rows) or np.count_nonzero(best.may_rise(split, _GROWTH)) <= few:
                    return
                wanted = best.wanted(rows)
                start(rows, done)
                if np.mean(best.margin[rows] >= wanted) < _PAYS / state.settings.effort:
                    break

    def _transfer(self, rows: Array, done: int) -> None:
        """A fault is often systematic, so start from the change of a seed that got further,
        wherever that opens the widest gap."""
        best, state, constraint = self.best, self.state, self.state.constraint
        others = np.flatnonzero(best.margin >= best.wanted(rows).max())
        if not len(others):
            return
        seeds, widest = state.seeds[rows], np.full(len(rows), -np.inf)
        starts, answers = best.points[rows], best.answers[:, rows]
        for _ in range(state.budget(_DONORS)):
            donors = best.rng.choice(others, len(rows))
            change = np.abs(best.points[donors] - state.seeds[donors])
            low, high = constraint.box(state.seeds[donors], change)
            share = ((best.points[donors] - low) / np.where(high > low, high - low, 1)).clip(0, 1)
            low, high = constraint.box(seeds, change)
            inputs = constraint.domain.settle(low + share * (high - low), low, high)
            there, margin = best.judge(rows, inputs)
            merit = best.objective.reach(best.objective.gap(there, margin)) + margin
            better = merit > widest
            starts[better], widest[better] = inputs[better], merit[better]
            answers[:, better] = there[:, better]
        left = best.wanted(rows) < np.inf
        if left.any():
            self.deepen_from(rows[left], starts[left], answers[:, left])

    def _retarget(self, rows: Array, done: int) -> None:
        """From the seeds, towards the next of the likely splits, in boxes placed for them."""
        best, constraint = self.best, self.state.constraint
        aims = self.margins.aims(rows, best.answers[:, rows])
        barred = np.stack([self.margins.limit(rows, each) < best.wanted(rows) for each in aims])
        ranks = np.cumsum(~barred, axis=0) - 1
        chosen, places = np.nonzero(~barred & (ranks // _AIMS_AT_ONCE == done))
        if not len(places):
            return
        rows, aims, seeds = rows[places], aims[chosen, places], self.state.seeds[rows[places]]
        losses, gradients = self.margins.with_gradients(rows, aims, seeds)
        gain = constraint.gain(seeds, gradients[np.arange(len(rows)), losses.argmax(axis=1)])
        self._deepen(Iterates(rows, aims, *constraint.box(seeds, gain), seeds), (losses, gradients))
