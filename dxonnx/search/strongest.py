"""The most confident split so far, for each seed that has a finding."""

from typing import Generic, TypeVar

import numpy as np

from dxonnx.inputs.constraints.base import Constraint
from dxonnx.portable.arrays import Answers, Array
from dxonnx.search.state import SPARE_MARGIN, SearchState, raise_best

C = TypeVar("C", bound=Constraint, covariant=True)


class BestSoFar(Generic[C]):
    """Amplifying reports the points that it reaches through `judge`. Arrays are by row of the
    search state, which is only read: amplifying never changes what the search does next.
    """

    def __init__(self, state: SearchState[C], rng: np.random.Generator) -> None:
        self.state, self.constraint, self.objective = state, state.constraint, state.objective
        self.rows = np.empty(0, int)  # those to amplify; other rows keep what they have reached
        self.rng = rng
        self.points = state.points.copy()
        self.margin = np.full(len(state.seeds), -np.inf)  # negative where the models agree
        self.answers = state.on_seeds.copy()  # at `points`
        self.gap = np.zeros(len(state.seeds))  # the widest that was seen; see `Objective.gap`
        self.top = state.oracle.level_margins[-1] * SPARE_MARGIN  # where amplifying ends
        self._levels = np.array([*state.oracle.level_margins, np.inf]) * SPARE_MARGIN
        self._ceiling = np.full(len(state.seeds), np.inf)
        if len(state.ensemble.heads) == 1:
            self._ceiling = self.objective.ceiling(state.on_seeds[0])

    def begin(self, rows: Array) -> None:
        """Turn to some rows, and go on from the most that the search has reached on them."""
        self.rows, self.gap = rows, np.fmax(self.gap, self.state.gap)
        self.judge(rows, self.state.strongest[rows])

    def judge(self, rows: Array, points: Array) -> tuple[Answers, Array]:
        """Run all models on some points, and keep each row's best. A row may occur many times.

        Returns the answers, and their margins: negative where the models agree, and minus infinity
        where an answer is broken.
        """
        state, ensemble = self.state, self.state.ensemble
        if not len(rows):
            return state.on_seeds[:, rows], np.empty(0)
        inputs = self.constraint.render(state.seeds[rows], points)
        expected = ensemble.moved(state.on_seeds[:, rows], self.constraint.motion(points))
        answers = state.evaluator.answers(ensemble.participants, inputs, expected)
        margin = state.oracle.judge(answers, expected).signed
        margin = np.where(np.isnan(margin), -np.inf, margin)
        state.widest = max(state.widest, float(margin.max()))
        np.fmax.at(self.gap, rows, self.objective.gap(answers, margin))
        best = raise_best(self.margin, rows, margin)
        self.points[rows[best]], self.answers[:, rows[best]] = points[best], answers[:, best]
        return answers, margin

    def wanted(self, rows: Array) -> Array:
        """The margin of each row's next level, or infinity where its level cannot rise."""
        following = self._levels[np.searchsorted(self._levels[:-1], self.margin[rows], "right")]
        return np.where(following <= self._ceiling[rows] * SPARE_MARGIN, following, np.inf)

    def may_grow(self, rows: Array) -> Array:
        """A lone model's margin ends at the confidence of its own answer on the seed."""
        return self.margin[rows] < np.minimum(self._ceiling[rows], self.top)

    def may_rise(self, rows: Array, growth: float) -> Array:
        """Whether the next level is in reach, if the gap between the models grows so many times."""
        reach = self.objective.reach(growth * self.gap[rows])
        return (reach >= self.wanted(rows)) & self.may_grow(rows)

    def goes_on(self, rows: Array, growth: float, *, is_early: bool) -> Array:
        """The first tries show how wide the gap gets, so only later ones must promise a level.
        Large models are spared those tries, since the search has noted their gaps."""
        if is_early and not self.state.is_large:
            return self.may_grow(rows)
        return self.may_rise(rows, growth)
