"""Best-first search of a transformation's grid. With so few parameters, it needs no gradient.

Each seed keeps an estimate of every cell's loss, interpolated from the cells tried so far, and
tries next the cell with the lowest confidence bound. One loop finds, shrinks and amplifies.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from dxonnx.inputs.constraints.transform import Transform
from dxonnx.portable.arrays import Answers, Array
from dxonnx.search.cells import Cells
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.bisection import mid_loss
from dxonnx.search.strategies.trim import least_gain, trim
from dxonnx.search.strongest import BestSoFar
from dxonnx.search.surrogate import FAR_REACH, SHORT_REACH

# Each of these trades time for findings: a larger value tries more cells.
_FEWEST_TRIES, _MOST_TRIES = 8, 150
_FEWEST_ON_A_LINE = 5  # of one parameter, along which a small classifier changes smoothly
_OPTIMISM = 2.5  # how far an untried cell may beat its estimate, in units of the largest drop
_NEAR_ENOUGH = 0.05  # in the same unit: a cell that cannot come this close is not tried
_NEAR_ENOUGH_TO_SHRINK = 0.25  # the same in shrinking, where more cells give smaller findings
_LEAST_GAP = 0.012  # in the same unit: hardly a cell falls between boundaries that lie closer
_USUAL_DROP = 0.7  # of a seed's loss, until a larger is seen; less gives up sooner on a poor start
# The same for amplifying, which has an optimism for each of its two quantities.
_FEWEST_TO_AMPLIFY, _OPTIMISM_TO_AMPLIFY = 6, (0.6, 3.5)
_MOST_TURNS = 16  # the settings that amplifying chooses anew, at a sweep each
# Of the widest gap so far, which another cell may bring; more gives up later. The second is for a
# large model and its near copy, whose gap is noise of which the search has seen the extremes.
_GROWTH = (2.5, 0.7)


def search(state: SearchState[Transform]) -> Iterator[None]:
    """Where the setting repeats, each turn builds on the best cell of the turn before."""
    points = state.constraint.start(state.seeds)
    margin = state.oracle.judge(state.on_seeds, state.on_seeds).margin
    for turn in range(state.constraint.repeats):
        rows = state.without_hit()
        sweep = _FindSplit(state, rows, points[rows], turn, margin[rows])
        sweep.run(state.budget(max(_FEWEST_TRIES, _MOST_TRIES / (turn + 1))))
        points[rows], margin[rows] = sweep.best_points, sweep.best_margin
        yield


def shrink(state: SearchState[Transform], rows: Array) -> None:
    """Sweep the cells that are smaller than each hit, then trim whatever lies between cells."""
    constraint = state.constraint
    if np.ptp(constraint.sizes(constraint.grid)):
        margin = state.oracle.judge(state.on_seeds[:, rows], state.on_seeds[:, rows]).margin
        sweep = _Shrink(state, rows, constraint.start(state.seeds[rows]), 0, margin)
        cells = (state.points[rows, 0, None] == constraint.grid).all(-1).argmax(1)
        sweep.learn(np.arange(len(rows)), cells, np.zeros(len(rows)))  # a hit has no loss left
        sweep.run(state.budget(_MOST_TRIES))
    trim(state, rows)


def amplify(best: BestSoFar[Transform]) -> None:
    """Where the setting repeats, each is chosen anew in turn, while the others stay."""
    constraint, rows, growth = best.constraint, best.rows, _GROWTH[bool(best.state.surrogate)]
    unused = (constraint.sizes(best.points[rows]) == 0).sum(axis=0)
    for done, turn in enumerate(np.argsort(-unused, kind="stable")[:_MOST_TURNS].tolist()):
        if not len(rows := rows[best.goes_on(rows, growth, is_early=not done)]):
            return
        cells = np.abs(best.points[rows, turn, None] - constraint.grid).sum(axis=-1).argmin(axis=1)
        sweep = _RaiseMargin(best, rows, turn)
        sweep.try_cells(np.arange(len(rows)), cells)
        sweep.run(best.state.budget(max(_FEWEST_TO_AMPLIFY, _MOST_TRIES / constraint.repeats)) - 1)


class _Sweep(ABC):
    """Chooses one of a point's settings. Arrays are per seed, and `live` picks some of those.

    A *drop* is how much a cell lowers the loss that the point has without that setting. Losses,
    drops and estimates have a first axis more, for the quantities that a loss is made of.
    """

    def __init__(
        self, state: SearchState[Transform], rows: Array, points: Array, turn: int, loss: Array
    ) -> None:
        self.state, self.rows, self.points, self.turn = state, rows, points, turn
        self.loss = np.atleast_2d(loss).astype(np.float32)
        inputs = state.constraint.render(state.seeds[rows], points)
        self.drops = Cells(state.constraint, inputs, len(self.loss))
        self.swing = _USUAL_DROP * self.loss  # the largest drop seen, or what is usual

    def run(self, most: int) -> None:
        live = np.arange(len(self.rows))
        for tried in range(most):
            estimates = self.loss[:, live, None] - self.drops.effects(live)
            bounds = self._bounds(live, estimates, self.drops.doubts(live))
            bounds[self.drops.closed[live]] = np.inf
            cells, bound = bounds.argmin(axis=1), bounds.min(axis=1)
            worth = (bound < np.inf) & self._is_worth(live, bound, tried)
            if not worth.any():
                return
            live = live[worth][~self.try_cells(live[worth], cells[worth])]

    def try_cells(self, live: Array, cells: Array) -> Array:
        """Returns which of the rows are done."""
        points = self.points[live]
        points[:, self.turn] = self.state.constraint.grid[cells]
        loss, done = self._judge(live, points)
        self.learn(live, cells, loss)
        return done

    def learn(self, live: Array, cells: Array, loss: Array) -> None:
        drop = self.loss[:, live] - loss.astype(np.float32)
        self.drops.learn(live, cells, drop)
        self.swing[:, live] = np.maximum(self.swing[:, live], drop)

    @abstractmethod
    def _bounds(self, live: Array, estimates: Array, doubts: Array) -> Array:
        """How low each cell's loss could be, at best."""

    @abstractmethod
    def _is_worth(self, live: Array, bound: Array, tried: int) -> Array:
        """Whether to try the cell with the lowest bound."""

    @abstractmethod
    def _judge(self, live: Array, points: Array) -> tuple[Array, Array]:
        """The points' losses, and which of the rows are done."""


class _FindSplit(_Sweep):
    """The loss is the distance to a disagreement. Past the boundary it counts as negative, so
    that the estimate finds the crossing."""

    reach = FAR_REACH

    def __init__(
        self, state: SearchState[Transform], rows: Array, points: Array, turn: int, loss: Array
    ) -> None:
        super().__init__(state, rows, points, turn, loss)
        self.best_points, self.best_margin = points.copy(), loss.copy()
        self.near_enough = _NEAR_ENOUGH * state.settings.effort
        is_line = state.constraint.grid.shape[1] == 1 and state.targets.are_single
        self.fewest = _FEWEST_ON_A_LINE if is_line and not state.is_large else _FEWEST_TRIES

    def _bounds(self, live: Array, estimates: Array, doubts: Array) -> Array:
        return np.abs(estimates[0]) - _OPTIMISM * (doubts * self.swing[0, live, None])

    def _is_worth(self, live: Array, bound: Array, tried: int) -> Array:
        state, swing, worth = self.state, self.swing[0, live], np.ones(len(live), bool)
        if tried >= state.budget(self.fewest):
            worth &= bound < self.near_enough * swing
        if state.surrogate and tried >= state.budget(_FEWEST_TRIES / 2):
            worth &= state.surrogate.gap * state.settings.effort > _LEAST_GAP * swing
        return worth

    def _judge(self, live: Array, points: Array) -> tuple[Array, Array]:
        state, rows = self.state, self.rows[live]
        answers, hits, margin = state.judge_with_margins(rows, points, self.reach)
        better = margin < self.best_margin[live]
        self.best_points[live[better]] = points[better]
        self.best_margin[live[better]] = margin[better]
        signed = np.where(state.crossed(rows, answers), -margin, margin)
        return np.where(hits, 0, np.nan_to_num(signed)), hits


class _Shrink(_FindSplit):
    """Goes on past a hit, among the cells that are smaller."""

    reach = SHORT_REACH

    def run(self, most: int) -> None:
        self.near_enough = _NEAR_ENOUGH_TO_SHRINK
        super().run(most)

    def _bounds(self, live: Array, estimates: Array, doubts: Array) -> Array:
        constraint = self.state.constraint
        most = constraint.sizes(self.state.points[self.rows[live]]) * (1 - least_gain(self.state))
        self.drops.closed[live] |= constraint.sizes(constraint.grid) >= most
        return super()._bounds(live, estimates, doubts)

    def _judge(self, live: Array, points: Array) -> tuple[Array, Array]:
        return super()._judge(live, points)[0], np.zeros(len(live), bool)


class _RaiseMargin(_Sweep):
    """The margin rises as one model nears its boundary and falls as the other does, which is hard
    to interpolate. So it is taken apart into two smooth quantities: the loss halfway between the
    models, and minus the margin that they would have if that loss were zero."""

    def __init__(self, best: BestSoFar[Transform], rows: Array, turn: int) -> None:
        self._best, state, without = best, best.state, best.points[rows]
        without[:, turn] = 0
        if best.constraint.repeats > 1:
            answers, margin = best.judge(rows, without)
        else:
            answers = state.on_seeds[:, rows]
            margin = state.oracle.judge(answers, answers).signed
        super().__init__(state, rows, without, turn, self._quantities(rows, answers, margin))
        self.swing[0], self.swing[1] = np.abs(self.loss[0]), state.oracle.unit

    def _quantities(self, rows: Array, answers: Answers, margin: Array) -> Array:
        state, middle = self._best.state, np.zeros(len(rows))
        if state.targets.are_single:
            middle = mid_loss(state.own_losses(state.targets.goals[0, 0, rows], answers))
        return np.nan_to_num([middle, -margin - np.abs(middle)], posinf=0, neginf=0)

    def _bounds(self, live: Array, estimates: Array, doubts: Array) -> Array:
        swing = np.array(_OPTIMISM_TO_AMPLIFY, np.float32) @ self.swing[:, live]
        return np.abs(estimates[0]) + estimates[1] - doubts * swing[:, None]

    def _is_worth(self, live: Array, bound: Array, tried: int) -> Array:
        best, rows = self._best, self.rows[live]
        is_early = tried + 1 < self.state.budget(_FEWEST_TO_AMPLIFY)
        goes_on = best.goes_on(rows, _GROWTH[bool(self.state.surrogate)], is_early=is_early)
        return goes_on & (is_early | (-bound >= best.wanted(rows)))

    def _judge(self, live: Array, points: Array) -> tuple[Array, Array]:
        answers, margin = self._best.judge(self.rows[live], points)
        found = self._quantities(self.rows[live], answers, margin)
        return np.where(margin > -np.inf, found, self.loss[:, live]), np.zeros(len(live), bool)
