"""The plan of attack for constraints that are boxes, such as `linf` and `occlusion`."""

from collections.abc import Iterator, Sequence

import numpy as np

from dxonnx.constraints import Region, total
from dxonnx.inputs import Array
from dxonnx.search.blind import grope
from dxonnx.search.border import Crossings
from dxonnx.search.descent import Pace, descend
from dxonnx.search.guide import Pull
from dxonnx.search.hunt import Hunt
from dxonnx.search.walk import Walk

_STEPS, _BORDER_STRIDES, _BLIND_TRIES = 10, 12, 300
# Per round, side by side: a few large batches cost less than many small ones.
_RESTARTS = (2, 2, 3, 4, 4)
_RESTART_PENALTY = 0.03
_FEWEST_RETRIES = 40
_WORTH_ANOTHER_ROUND = 0.6  # retries that a round must earn, per retry that it took
_FEWEST_WALKS = 16
# Pairs are for the narrowest box and for the widest. The wider it is, the less a gradient says
# about its far side, and the more local minima it holds.
_FIRST_PATIENCE, _PATIENCE = (5.0, 7.0), (1.25, 1.5)
_NEAR_MISS = (0.02, 0.6)  # the share of its loss that a descent may leave and still be restarted
_RETRIES_PER_SUCCESS = (15.0, 80.0)
_SHRINK_PACE, _SHRINK_STRIDES = Pace(steps=2, first_patience=1, patience=1), 2


def search(hunt: Hunt[Region]) -> Iterator[None]:
    """Each model takes a turn as the target. Only the near misses get more than that."""
    attempts = _Attempts(hunt)
    sighted = hunt.sighted
    nearest = hunt.turns(sighted)[:1]
    # After the first turn few seeds last long, so the later turns share their batches.
    for first_turn in (True, False):
        for team in sighted:
            if len(rows := np.flatnonzero(((nearest[0] == team) == first_turn) & ~hunt.hit)):
                attempts.first(rows, team)
        yield
    attempts.retry(sighted)
    yield
    for team in hunt.teams:
        rows = np.flatnonzero(~hunt.hit & (attempts.flat[team] | (team not in sighted)))
        if len(rows):
            hunt.aim[rows], seeds = team, hunt.seeds[rows]
            low, high = hunt.constraint.box(seeds, hunt.rng.random(seeds.shape, np.float32))
            walk = Walk(rows, hunt.aims.goals[team, 0, rows], low, high, seeds)
            grope(hunt, hunt.aims.teams[team], walk, hunt.budget(_BLIND_TRIES))
            yield


class _Attempts:
    """Arrays are per team and seed."""

    def __init__(self, hunt: Hunt[Region]) -> None:
        self.hunt = hunt
        self.losses = np.maximum(hunt.seed_losses(), 1e-9 * hunt.oracle.unit)
        self.left = np.full(self.losses.shape, np.inf)  # the share of the loss that none removed
        self.flat = np.zeros(self.losses.shape, bool)  # no gradient was ever seen
        self.pace = Pace(
            hunt.budget(_STEPS), self._suited(_FIRST_PATIENCE), self._suited(_PATIENCE)
        )

    def _suited(self, ends: tuple[float, float]) -> float:
        leeway = self.hunt.settings.effort**0.5
        return leeway * float(np.interp(self.hunt.constraint.breadth, (0, 1), ends))

    def first(self, rows: Array, team: int) -> None:
        """From the seeds themselves, with the coverage term."""
        hunt, constraint, seeds = self.hunt, self.hunt.constraint, self.hunt.seeds[rows]
        models, goals = hunt.aims.teams[team], hunt.aims.goals[team, 0, rows]
        hunt.aim[rows] = team
        # A neuron's whole range is worth `lambda2` of the loss, whatever scale the scores have.
        pulls = hunt.guide.pulls(models, hunt.settings.lambda2 * self.losses[team, rows], hunt.rng)
        loss, gradient = hunt.gradient(models, goals, seeds, pulls)
        gain = gradient
        if constraint.movable:
            low, high = constraint.domain.limits(seeds)
            gain = gradient * (seeds - np.where(gradient > 0, low, high))
        walk = Walk(rows, goals, *constraint.box(seeds, gain), seeds)
        self.flat[team, rows] = total((gradient != 0) & (walk.high > walk.low)) == 0
        self._descend(team, walk, (loss, gradient), pulls, Crossings(hunt))

    def retry(self, teams: Sequence[int]) -> None:
        """Restart the nearest misses. While that pays well it takes in more, and when it pays
        little it ends: how rugged a model is shows only by trying."""
        hunt, done = self.hunt, 0
        most_walks = max(len(hunt.seeds), _FEWEST_WALKS)  # a shard is what fits in memory
        count = int(np.count_nonzero(self._misses() < self._suited(_NEAR_MISS)))
        count = max(count, hunt.budget(_FEWEST_RETRIES))
        for starts in map(hunt.budget, _RESTARTS):
            misses, hits = self._misses(), np.count_nonzero(hunt.hit)
            nearest = np.argsort(misses, axis=None, kind="stable")[:count]
            owners, seeds = np.divmod(nearest[np.isfinite(misses.flat[nearest])], len(hunt.seeds))
            for team in teams:
                rows = seeds[(owners == team) & ~hunt.hit[seeds]]
                for part in hunt.probe.batches(len(rows) * starts, most_walks):
                    places, numbers = np.divmod(np.arange(part.start, part.stop), starts)
                    self._restart(rows[places], team, done + numbers)
                self.left[team, rows] += _RESTART_PENALTY * starts / hunt.settings.effort
            earned = (np.count_nonzero(hunt.hit) - hits) * self._suited(_RETRIES_PER_SUCCESS)
            if earned <= len(seeds) * _WORTH_ANOTHER_ROUND:
                return
            count = min(3 * count, max(int(earned), hunt.budget(_FEWEST_RETRIES)))
            done += starts

    def _misses(self) -> Array:
        """How far each attempt fell short. One that had no gradient was hardly an attempt."""
        return np.where(self.hunt.hit, np.inf, np.where(self.flat, 0, self.left))

    def _restart(self, rows: Array, team: int, numbers: Array) -> None:
        """From random corners: every other start towards the next of the aim's variants."""
        hunt, seeds = self.hunt, self.hunt.seeds[rows]
        hunt.aim[rows] = team
        variants = np.where(numbers % 2, (1 + numbers // 2) % hunt.aims.goals.shape[1], 0)
        goals = hunt.aims.goals[team, variants, rows]
        inputs = hunt.constraint.sample(seeds, hunt.rng)
        walk = Walk(rows, goals, *hunt.constraint.box(seeds, np.abs(inputs - seeds)), inputs)
        loss, gradient = hunt.gradient(hunt.aims.teams[team], goals, inputs)
        self.flat[team, rows[total((gradient != 0) & (walk.high > walk.low)) > 0]] = False
        crossings = Crossings(hunt)
        going = ~crossings.judge(walk, seeds, loss <= 0)  # a corner can lie past the border
        self._descend(team, walk[going], (loss[going], gradient[going]), (), crossings)

    def _descend(
        self,
        team: int,
        walk: Walk,
        first: tuple[Array, Array],
        pulls: Sequence[Pull],
        crossings: Crossings,
    ) -> None:
        hunt = self.hunt
        lowest = descend(hunt, hunt.aims.teams[team], walk, first, pulls, self.pace, crossings)
        np.fmin.at(self.left[team], walk.rows, lowest / self.losses[team, walk.rows])
        self.left[team, crossings.resolve(hunt.budget(_BORDER_STRIDES))] = np.inf


def shrink(hunt: Hunt[Region], rows: Array) -> None:
    """Bisect the size of the box. In each smaller box, the hit is cut to fit and then mended."""
    fails = np.zeros(len(hunt.seeds), int)  # the highest level that was tried in vain
    for team in np.unique(hunt.aim[rows]).tolist():
        live = rows[hunt.aim[rows] == team]
        while True:
            holds = hunt.constraint.level(hunt.seeds[live], hunt.states[live])
            open_range = holds - fails[live] > 1
            live, holds = live[open_range], holds[open_range]
            if not len(live):
                break
            before, levels = hunt.states[live], (holds + fails[live]) // 2
            _squeeze(hunt, live, team, levels)
            missed = total(hunt.states[live] != before) == 0
            fails[live[missed]] = levels[missed]


def _squeeze(hunt: Hunt[Region], rows: Array, team: int, levels: Array) -> None:
    models, goals = hunt.aims.teams[team], hunt.aims.goals[team, 0, rows]
    seeds, hits, sighted = hunt.seeds[rows], hunt.states[rows], hunt.probe.has_gradient(models)
    gain = np.abs(hits - seeds)
    if sighted and hunt.constraint.partial:  # keep the part of the change that does the work
        gain = (seeds - hits) * hunt.gradient(models, goals, (seeds + hits) / 2)[1]
    low, high = hunt.constraint.bounds(seeds, levels, gain)
    walk, crossings = Walk(rows, goals, low, high, np.clip(hits, low, high)), Crossings(hunt)
    walk = walk[~crossings.judge(walk, seeds, np.ones(len(walk), bool))]
    if sighted and len(walk):
        first = hunt.gradient(models, walk.goals, walk.inputs)
        descend(hunt, models, walk, first, (), _SHRINK_PACE, crossings)
    crossings.resolve(_SHRINK_STRIDES)
