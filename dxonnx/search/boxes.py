"""The plan of attack for constraints that are boxes: `linf` and `occlusion`."""

from collections.abc import Iterator

import numpy as np

from dxonnx.constraints import Region
from dxonnx.inputs import Array
from dxonnx.search.blind import grope
from dxonnx.search.descent import T, descend
from dxonnx.search.hunt import Hunt
from dxonnx.search.walk import Walk

_BORDER_STRIDES = 12
_BLIND_TRIES = 200
_SHRINK_STEPS = 2


def search(hunt: Hunt[Region]) -> Iterator[None]:
    """Each model takes a turn as the target. Only the near misses get more than that."""
    sighted = [team for team in hunt.teams if hunt.probe.has_gradient(hunt.aims.teams[team])]
    # Per team and seed: the share of the loss that no attempt has been able to remove.
    left = np.full((len(hunt.aims.teams), len(hunt.seeds)), np.inf)
    blind = np.zeros(left.shape, bool)
    blind[sorted(set(hunt.teams) - set(sighted))] = True
    losses = np.maximum(hunt.seed_losses(), 1e-9)
    patience = hunt.settings.effort**0.5

    for turn in hunt.turns(sighted):
        for team in sighted:
            rows = np.flatnonzero((turn == team) & ~hunt.hit)
            lowest, blind[team, rows] = _attempt(
                hunt, rows, team, 0, losses[team], T["h0"] * patience, T["steps"]
            )
            left[team, rows] = lowest / losses[team, rows]
        yield

    variants = hunt.aims.goals.shape[1]
    retries = [(variant, False) for variant in range(1, variants)] + [(0, True)] * hunt.budget(
        T["rs"]
    )
    for variant, restart in retries:
        for team in sighted:
            rows = np.flatnonzero((left[team] < T["near"] * patience) & ~hunt.hit)
            _attempt(
                hunt,
                rows,
                team,
                variant,
                losses[team],
                T["h2"] * patience,
                T["steps2"],
                restart=restart,
            )
    yield

    for team in np.flatnonzero(blind.any(axis=1)).tolist():
        rows = np.flatnonzero(blind[team] & ~hunt.hit)
        if len(rows):
            hunt.aim[rows] = team, 0
            seeds = hunt.seeds[rows]
            low, high = hunt.constraint.box(seeds, hunt.rng.random(seeds.shape, np.float32))
            walk = Walk(rows, hunt.aims.goals[team, 0, rows], low, high, seeds)
            grope(hunt, hunt.aims.teams[team], walk, hunt.budget(_BLIND_TRIES))
            yield


def _attempt(
    hunt: Hunt[Region],
    rows: Array,
    team: int,
    variant: int,
    losses: Array,
    patience: float,
    steps: int,
    *,
    restart: bool = False,
) -> tuple[Array, Array]:
    if not len(rows):
        return np.empty(0), np.empty(0, bool)
    hunt.aim[rows] = team, variant
    models, goals, seeds = (
        hunt.aims.teams[team],
        hunt.aims.goals[team, variant, rows],
        hunt.seeds[rows],
    )
    # The neuron's whole range is worth `lambda2` of the loss, whatever scale the scores have.
    pulls = hunt.guide.pulls(models, hunt.settings.lambda2 * losses[rows], hunt.rng)
    inputs = hunt.constraint.sample(seeds, hunt.rng) if restart else seeds
    loss, gradient = hunt.gradient(models, goals, inputs, pulls)
    gain = gradient
    if hunt.constraint.movable:
        gain = np.abs(inputs - seeds) if restart else _gain(hunt, seeds, gradient)
    walk = Walk(rows, goals, *hunt.constraint.box(seeds, gain), inputs)
    strides = hunt.budget(_BORDER_STRIDES)
    outcome = descend(
        hunt, models, walk, (loss, gradient), pulls, hunt.budget(steps), patience, strides
    )
    return outcome.lowest, outcome.flat


def _gain(hunt: Hunt[Region], inputs: Array, gradient: Array) -> Array:
    """How much each value could lower the loss, to first order."""
    low, high = hunt.constraint.domain.limits(inputs)
    return gradient * (inputs - np.where(gradient > 0, low, high))


def shrink(hunt: Hunt[Region], rows: Array) -> None:
    """Bisect the size of the box. In each smaller box, the hit is cut to fit and then mended."""
    constraint = hunt.constraint
    for team in np.unique(hunt.aim[rows, 0]):
        models, mine = hunt.aims.teams[team], rows[hunt.aim[rows, 0] == team]
        fails = np.zeros(len(hunt.seeds), int)  # the highest level that was tried in vain
        while True:
            holds = constraint.level(hunt.seeds[mine], hunt.states[mine])
            mine, holds = mine[holds - fails[mine] > 1], holds[holds - fails[mine] > 1]
            if not len(mine):
                break
            seeds, before = hunt.seeds[mine], hunt.states[mine]
            goals = hunt.aims.goals[team, 0, mine]
            levels = (holds + fails[mine]) // 2
            gain = np.abs(before - seeds)
            if (
                constraint.levels > 1
                and hunt.probe.has_gradient(models)
                and constraint.name == "occlusion"
            ):
                gain = (seeds - before) * hunt.gradient(models, goals, (seeds + before) / 2)[1]
            low, high = constraint.bounds(seeds, levels, gain)
            walk = Walk(mine, goals, low, high, np.clip(before, low, high))
            walk = walk[~hunt.judge(mine, walk.inputs)[1]]
            if len(walk) and hunt.probe.has_gradient(models):
                first = hunt.gradient(models, walk.goals, walk.inputs)
                descend(hunt, models, walk, first, (), _SHRINK_STEPS, 1.0, 2)
            missed = (hunt.states[mine] == before).reshape(len(mine), -1).all(axis=1)
            fails[mine[missed]] = levels[missed]
