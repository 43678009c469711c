"""The amplifier for any constraint: it needs nothing but random points."""

from dxonnx.inputs.constraints.base import Constraint
from dxonnx.search.strongest import BestSoFar

_FEWEST_TRIES, _MOST_TRIES = 8, 100  # the most are what a random search spends on a seed
_GROWTH = 2.0  # of the widest gap so far, which later tries may bring; more gives up later


def amplify(peaks: BestSoFar[Constraint]) -> None:
    state, rows = peaks.state, peaks.rows
    for tried in range(state.budget(_MOST_TRIES)):
        early = tried < state.budget(_FEWEST_TRIES)
        rows = rows[peaks.may_grow(rows) if early else peaks.may_rise(rows, _GROWTH)]
        if not len(rows):
            return
        peaks.judge(rows, peaks.constraint.sample(state.seeds[rows], peaks.rng))
