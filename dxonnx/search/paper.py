"""DeepXplore's own algorithm (Pei et al., SOSP 2017), kept to valid inputs at every step."""

from collections.abc import Iterator

import numpy as np

from dxonnx.constraints import Constraint, Push
from dxonnx.inputs import Array
from dxonnx.search.hunt import Hunt

_STEPS = 20  # per target
_STEP_SHARE = 10 / 255  # of a value's range


def search(hunt: Hunt[Constraint]) -> Iterator[None]:
    """Each model takes a turn as the target, in an order that is random per seed."""
    targets = range(len(hunt.scores)) if hunt.target is None else [hunt.target]
    moves = [(target, False) for target in targets]
    # The paper only lowers a target's value, and leaves raising it to the others' turns.
    if hunt.target is not None and not hunt.oracle.classifier:
        moves.append((hunt.target, True))
    for turn in hunt.rng.permuted(np.tile(range(len(moves)), (len(hunt.seeds), 1)), axis=1).T:
        for at, (target, rising) in enumerate(moves):
            _ascend(hunt, np.flatnonzero((turn == at) & ~hunt.hit), target, rising)
        yield


def _ascend(hunt: Hunt[Constraint], rows: Array, target: int, rising: bool) -> None:
    constraint, settings, models = hunt.constraint, hunt.settings, range(len(hunt.scores))
    team = next(
        at for at, team in enumerate(hunt.aims.teams) if team[0 if rising else -1] == target
    )
    hunt.aim[rows] = team
    stride = settings.step or _STEP_SHARE * (constraint.space.high - constraint.space.low)
    pulls = hunt.guide.pulls(models, np.full(len(rows), settings.lambda2), hunt.rng)
    states = constraint.start(hunt.seeds[rows])

    def objective(part: slice, scores: Array) -> tuple[Array, Array]:
        goals = hunt.aims.goals[team, 0, rows[part]]
        uphill = hunt.oracle.paper_gradient(goals, scores, target, settings.lambda1)
        return np.zeros(len(goals)), uphill if rising else -uphill

    for _ in range(hunt.budget(_STEPS)):
        if not len(rows):
            return
        seeds = hunt.seeds[rows]
        _, gradient = hunt.probe.gradient(
            models, constraint.render(seeds, states), objective, pulls
        )
        states = constraint.step(seeds, states, Push(-gradient, stride), hunt.rng)
        going = ~hunt.judge(rows, states)[1]
        rows, states, pulls = rows[going], states[going], [pull[going] for pull in pulls]
