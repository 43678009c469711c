"""The amplifier for text: the greedy search goes on from a finding, with every edit allowed."""

import numpy as np

from dxonnx.inputs.text.constraints.base import TextConstraint
from dxonnx.portable.arrays import Answers, Array
from dxonnx.search.strategies.text import Steps, climb_of, run_together
from dxonnx.search.strategies.text_weights import site_weights
from dxonnx.search.strongest import BestSoFar

_FEWEST_TRIES, _MOST_TRIES = 12, 50  # past the fewest, only while a higher level is in reach
_GROWTH = 2.0  # of the widest gap so far, which later tries may bring; more gives up later


def amplify(peaks: BestSoFar[TextConstraint]) -> None:
    def judge(rows: Array, texts: Array) -> tuple[Answers, Array]:
        answers, margins = peaks.judge(rows, texts)
        return answers, margins > 0

    rows = peaks.rows[peaks.may_grow(peaks.rows)].tolist()
    run_together(peaks.state, judge, {row: _steps(peaks, row) for row in rows})


def _steps(peaks: BestSoFar[TextConstraint], row: int) -> Steps:
    state, rows = peaks.state, np.array([row])
    climb = climb_of(state, row, peaks.rng)
    start = state.constraint.edits(climb.seed, peaks.points[row, 0])
    weights = site_weights(state, climb.seed, climb.sites)
    steps = climb.steps(state.budget(_MOST_TRIES), weights, stronger_than=start)
    trial, tried = next(steps, None), 0
    while trial is not None:
        outcome, tried = (yield trial), tried + trial.is_allowed
        is_early = tried < state.budget(_FEWEST_TRIES)
        if not (peaks.may_grow(rows) if is_early else peaks.may_rise(rows, _GROWTH))[0]:
            return
        try:
            trial = steps.send(outcome)
        except StopIteration:
            return
