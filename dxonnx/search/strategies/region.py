"""Momentum PGD with restarts, for constraints that are boxes, such as `linf` and `occlusion`.

Steps that take every model across go to the boundary search, and models without a gradient to the
Square Attack.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from dxonnx.inputs.constraints.base import total
from dxonnx.inputs.constraints.region import Region
from dxonnx.portable.arrays import Array
from dxonnx.search.guide import NeuronTerm
from dxonnx.search.iterates import Iterates
from dxonnx.search.state import SearchState
from dxonnx.search.strategies import square
from dxonnx.search.strategies.boundary import Crossings
from dxonnx.search.strategies.pgd import FindSplit, descend
from dxonnx.search.strategies.squeeze import Squeeze

# These two budgets trade time on the seeds that never split for findings on the hard ones.
_STEPS, _BOUNDARY_STRIDES = 10, 12
# Restarts per round. Those of a round share batches, which is cheaper, but all of them are paid
# for even if the first succeeds.
_RESTARTS = (2, 2, 3, 4, 4)
_RESTART_PENALTY = 0.03  # added to a miss per restart; more moves on sooner to other seeds
_FEWEST_RETRIES = 40  # per round; more notices a rugged model sooner, at a cost on smooth ones
_WORTH_ANOTHER_ROUND = 0.6  # retries that a round must earn per retry spent; less goes on longer
_GROWTH = 3  # of the retries from round to round; more reaches hard seeds sooner, but wastes more
_FEWEST_ROWS = 16  # per batch of restarts; more fills batches on small shards, and takes memory
# These pairs are for the narrowest box and for the widest. The wider it is, the less a gradient
# says about its far side, and the more local minima it holds. In each, larger values spend more
# time on unlikely seeds, and miss fewer findings.
_FIRST_PATIENCE, _PATIENCE = (5.0, 7.0), (1.25, 1.5)
_NEAR_MISS = (0.02, 0.6)  # the share of its loss that a descent may leave and still be restarted
_RETRIES_PER_SUCCESS = (15.0, 80.0)


def search(state: SearchState[Region]) -> Iterator[None]:
    """Each model takes a turn as the target. Only the near misses get more than that."""
    attempts = _Attempts(state)
    differentiable = state.differentiable_groups
    nearest = state.turns(differentiable)[:1]
    # After the first turn few seeds last long, so the later turns share their batches.
    for first_turn in (True, False):
        for group in differentiable:
            if len(rows := np.flatnonzero(((nearest[0] == group) == first_turn) & ~state.hit)):
                attempts.first(rows, group)
        yield
    attempts.retry(differentiable)
    yield
    for group in state.groups:
        rows = np.flatnonzero(~state.hit & (attempts.flat[group] | (group not in differentiable)))
        if len(rows):
            state.aimed_at[rows], seeds = group, state.seeds[rows]
            low, high = state.constraint.box(seeds, state.rng.random(seeds.shape, np.float32))
            batch = Iterates(rows, state.targets.goals[group, 0, rows], low, high, seeds)
            square.search(state, state.targets.groups[group], batch)
            yield


def shrink(state: SearchState[Region], rows: Array) -> None:
    for group in np.unique(state.aimed_at[rows]).tolist():
        Squeeze(state, group).shrink(rows[state.aimed_at[rows] == group])


class _Attempts:
    """Arrays are per group and seed."""

    def __init__(self, state: SearchState[Region]) -> None:
        self.state = state
        self.losses = np.maximum(state.seed_losses(), 1e-9 * state.oracle.unit)
        self.left = np.full(self.losses.shape, np.inf)  # the share of the loss that none removed
        self.flat = np.zeros(self.losses.shape, bool)  # no gradient was ever seen
        self.first_turn = state.turns(state.differentiable_groups)[:1, 0].tolist()
        self.patience = self._suited(_FIRST_PATIENCE), self._suited(_PATIENCE)

    def _suited(self, ends: tuple[float, float]) -> float:
        leeway = self.state.settings.effort**0.5
        return leeway * float(np.interp(self.state.constraint.breadth, (0, 1), ends))

    def first(self, rows: Array, group: int) -> None:
        """From the seeds themselves, with the coverage term."""
        state, constraint, seeds = self.state, self.state.constraint, self.state.seeds[rows]
        models, goals = state.targets.groups[group], state.targets.goals[group, 0, rows]
        state.aimed_at[rows] = group
        # A neuron's whole range is worth `lambda2` of the loss, whatever scale the answers have.
        terms = state.guide.terms(
            models, state.settings.lambda2 * self.losses[group, rows], state.rng
        )
        loss, gradient = state.gradient(models, rows, goals, seeds, terms, rough=True)
        gain = constraint.gain(seeds, gradient) if constraint.movable else gradient
        batch = Iterates(rows, goals, *constraint.box(seeds, gain), seeds)
        self.flat[group, rows] = total((gradient != 0) & (batch.high > batch.low)) == 0
        # Splitting near-identical models is dear, so the first turn shrinks its crossings first.
        small_first = (
            state.settings.shrink and state.surrogate is not None and group in self.first_turn
        )
        self._descend(
            group, batch, (loss, gradient), terms, Crossings(state), small_first=small_first
        )

    def retry(self, groups: Sequence[int]) -> None:
        """Restart the nearest misses. While that pays well it takes in more, and when it pays
        little it ends: how rugged a model is shows only by trying."""
        state, done = self.state, 0
        most_rows = max(len(state.seeds), _FEWEST_ROWS)  # a shard is what fits in memory
        count = int(np.count_nonzero(self._misses() < self._suited(_NEAR_MISS)))
        count = max(count, state.budget(_FEWEST_RETRIES))
        for starts in map(state.budget, _RESTARTS):
            misses, hits = self._misses(), np.count_nonzero(state.hit)
            nearest = np.argsort(misses, axis=None, kind="stable")[:count]
            owners, seeds = np.divmod(nearest[np.isfinite(misses.flat[nearest])], len(state.seeds))
            for group in groups:
                rows = seeds[(owners == group) & ~state.hit[seeds]]
                for part in state.evaluator.batches(len(rows) * starts, most_rows):
                    places, numbers = np.divmod(np.arange(part.start, part.stop), starts)
                    self._restart(rows[places], group, done + numbers)
                self.left[group, rows] += _RESTART_PENALTY * starts / state.settings.effort
            earned = (np.count_nonzero(state.hit) - hits) * self._suited(_RETRIES_PER_SUCCESS)
            if earned <= len(seeds) * _WORTH_ANOTHER_ROUND:
                return
            count = min(_GROWTH * count, max(int(earned), state.budget(_FEWEST_RETRIES)))
            done += starts

    def _misses(self) -> Array:
        """How far each attempt fell short. One that had no gradient was hardly an attempt."""
        return np.where(self.state.hit, np.inf, np.where(self.flat, 0, self.left))

    def _restart(self, rows: Array, group: int, numbers: Array) -> None:
        """From random corners: every other start towards the next of the target's variants."""
        state, seeds = self.state, self.state.seeds[rows]
        state.aimed_at[rows] = group
        variants = np.where(numbers % 2, (1 + numbers // 2) % state.targets.goals.shape[1], 0)
        goals = state.targets.goals[group, variants, rows]
        inputs = state.constraint.sample(seeds, state.rng)
        batch = Iterates(rows, goals, *state.constraint.box(seeds, np.abs(inputs - seeds)), inputs)
        loss, gradient = state.gradient(
            state.targets.groups[group], rows, goals, inputs, rough=True
        )
        self.flat[group, rows[total((gradient != 0) & (batch.high > batch.low)) > 0]] = False
        crossings = Crossings(state)
        going = ~crossings.judge(batch, seeds, loss <= 0)  # a corner can lie past the boundary
        self._descend(group, batch[going], (loss[going], gradient[going]), (), crossings)

    def _descend(
        self,
        group: int,
        batch: Iterates,
        first: tuple[Array, Array],
        terms: Sequence[NeuronTerm],
        crossings: Crossings,
        *,
        small_first: bool = False,
    ) -> None:
        state, steps = self.state, self.state.budget(_STEPS)
        members = state.targets.groups[group]
        objective = FindSplit(crossings, members, first[0], steps, self.patience, terms)
        descend(objective, batch, first, steps)
        np.fmin.at(self.left[group], batch.rows, objective.lowest / self.losses[group, batch.rows])
        strides = state.budget(_BOUNDARY_STRIDES)
        same = (
            Squeeze(state, group).resolve(crossings, strides)
            if small_first
            else crossings.resolve(strides)
        )
        self.left[group, same] = np.inf
