"""The plan of attack for constraints that are boxes, such as `linf` and `occlusion`."""

from collections.abc import Iterator, Sequence

import numpy as np

from dxonnx.constraints import Region, total
from dxonnx.inputs import Array
from dxonnx.search.blind import grope
from dxonnx.search.border import Crossings
from dxonnx.search.descent import Pace, descend
from dxonnx.search.hunt import Hunt
from dxonnx.search.walk import Walk

_STEPS, _BORDER_STRIDES, _BLIND_TRIES = 12, 12, 300
_FIRST_PATIENCE, _PATIENCE = 5.0, 1.4
_RETRIES, _BARREN_RETRIES = 10, 3
# A near miss left at most this share of its loss. The wider the box, the more local minima it
# holds, and the less one descent says about the next.
_NEAR_IN_A_NARROW_BOX, _NEAR_IN_THE_WIDEST = 0.05, 0.5
_RETRY_PENALTY = 0.03
_SHRINK_PACE, _SHRINK_STRIDES = Pace(steps=2, first_patience=1, patience=1), 2


def search(hunt: Hunt[Region]) -> Iterator[None]:
    """Each model takes a turn as the target. Only the near misses get more than that."""
    attempts = _Attempts(hunt)
    sighted = [team for team in hunt.teams if hunt.probe.has_gradient(hunt.aims.teams[team])]
    for turn in hunt.turns(sighted):
        for team in sighted:
            attempts.descend(np.flatnonzero((turn == team) & ~hunt.hit), team)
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
        self.losses = np.maximum(hunt.seed_losses(), 1e-9)
        self.left = np.full(self.losses.shape, np.inf)  # the share of the loss that none removed
        self.flat = np.zeros(self.losses.shape, bool)  # no gradient was ever seen
        self.leeway = hunt.settings.effort**0.5
        self.pace = Pace(
            hunt.budget(_STEPS), _FIRST_PATIENCE * self.leeway, _PATIENCE * self.leeway
        )

    def descend(self, rows: Array, team: int, variant: int = 0, *, restart: bool = False) -> None:
        hunt, constraint = self.hunt, self.hunt.constraint
        if not len(rows):
            return
        hunt.aim[rows] = team
        models, goals, seeds = (
            hunt.aims.teams[team],
            hunt.aims.goals[team, variant, rows],
            hunt.seeds[rows],
        )
        # A neuron's whole range is worth `lambda2` of the loss, whatever scale the scores have.
        pulls = hunt.guide.pulls(models, hunt.settings.lambda2 * self.losses[team, rows], hunt.rng)
        inputs = constraint.sample(seeds, hunt.rng) if restart else seeds
        loss, gradient = hunt.gradient(models, goals, inputs, pulls)
        gain = gradient
        if constraint.movable:
            low, high = constraint.domain.limits(seeds)
            gain = (
                np.abs(inputs - seeds)
                if restart
                else gradient * (seeds - np.where(gradient > 0, low, high))
            )
        walk = Walk(rows, goals, *constraint.box(seeds, gain), inputs)
        flat = total((gradient != 0) & (walk.high > walk.low)) == 0
        self.flat[team, rows] = flat & (self.flat[team, rows] | (not restart))

        crossings = Crossings(hunt)
        going = ~crossings.judge(walk, seeds, loss <= 0)  # a restart can land past the border
        first, pulls = (loss[going], gradient[going]), [pull[going] for pull in pulls]
        lowest = descend(hunt, models, walk[going], first, pulls, self.pace, crossings)
        self.left[team, rows[~going]] = 0
        rows = rows[going]
        self.left[team, rows] = np.fmin(self.left[team, rows], lowest / self.losses[team, rows])
        self.left[team, crossings.resolve(hunt.budget(_BORDER_STRIDES))] = np.inf

    def retry(self, teams: Sequence[int]) -> None:
        """Restart the near misses from random corners, every other time towards a set rival.

        A success from further away widens what counts as near, and rounds with none end it.
        """
        hunt, variants = self.hunt, self.hunt.aims.goals.shape[1]
        near = slack = self.leeway * np.interp(
            hunt.constraint.breadth, (0, 1), (_NEAR_IN_A_NARROW_BOX, _NEAR_IN_THE_WIDEST)
        )
        barren = 0
        for retry in range(hunt.budget(_RETRIES)):
            variant = (1 + retry // 2) % variants if retry % 2 else 0
            won: list[float] = []
            for team in teams:
                rows = np.flatnonzero(((self.left[team] < near) | self.flat[team]) & ~hunt.hit)
                before = np.where(self.flat[team, rows], 0, self.left[team, rows])
                self.descend(rows, team, variant, restart=True)
                self.left[team, rows] += _RETRY_PENALTY
                won += before[hunt.hit[rows]].tolist()
            near = max(near, max(won, default=0) + slack)
            barren = 0 if won else barren + 1
            if barren >= hunt.budget(_BARREN_RETRIES):
                return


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
