"""DeepXplore's own algorithm (Pei et al., SOSP 2017), kept to valid inputs at every step."""

from collections.abc import Iterator

import numpy as np

from dxonnx.inputs.constraints.base import Constraint, Push
from dxonnx.portable.arrays import Answers, Array, roles
from dxonnx.search.state import SearchState

_STEPS = 20  # per target; more finds more, at a gradient of every model each
_STEP_SHARE = 10 / 255  # of a value's range, as in the paper; longer steps are coarser


def applies(state: SearchState[Constraint]) -> bool:
    """Whether there is a gradient, and the paper has a loss for this kind of answer."""
    goals = state.targets.goals[0, 0]
    has_loss = state.objective.deepxplore_gradient(goals, state.on_seeds, 0, 1) is not None
    return has_loss and state.has_gradient(range(len(state.on_seeds)))


def search(state: SearchState[Constraint]) -> Iterator[None]:
    """Each model takes a turn as the target, in an order that is random per seed."""
    targets = (
        range(len(state.ensemble.heads)) if state.target_model is None else [state.target_model]
    )
    moves = [(target, False) for target in targets]
    # The paper only lowers a target's value, and leaves raising it to the others' turns.
    if len(targets) == 1 and len(state.targets.groups[0]) > 1:
        moves.append((targets[0], True))
    for turn in state.rng.permuted(np.tile(range(len(moves)), (len(state.seeds), 1)), axis=1).T:
        for at, (target, rising) in enumerate(moves):
            _ascend(state, np.flatnonzero((turn == at) & ~state.hit), target, rising)
        yield


def _ascend(state: SearchState[Constraint], rows: Array, target: int, rising: bool) -> None:
    constraint, settings, models = state.constraint, state.settings, range(len(state.on_seeds))
    # Where the order within a group means nothing, any group that has the target will do.
    fits = [(each[0 if rising else -1] == target, target in each) for each in state.targets.groups]
    group = fits.index(max(fits))
    state.aimed_at[rows] = group
    stride = settings.step or _STEP_SHARE * constraint.span
    terms = state.guide.terms(models, np.full(len(rows), settings.lambda2), state.rng)
    points = constraint.start(state.seeds[rows])

    def loss_of(part: slice, answers: Answers) -> tuple[Array, Answers]:
        goals = state.targets.goals[group, 0, rows[part]]
        slopes = state.objective.deepxplore_gradient(goals, answers, target, settings.lambda1)
        assert slopes is not None
        for role in () if rising else roles(slopes):
            slopes[role] *= -1
        return np.zeros(len(goals)), slopes

    for _ in range(state.budget(_STEPS)):
        if not len(rows):
            return
        seeds = state.seeds[rows]
        inputs = constraint.render(seeds, points)
        _, gradient = state.gradient_of(loss_of, models, rows, inputs, terms)
        points = constraint.step(seeds, points, Push(-gradient, stride), state.rng)
        going = ~state.judge(rows, points)[1]
        rows, points, terms = rows[going], points[going], [term[going] for term in terms]
