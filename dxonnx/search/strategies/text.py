"""Greedy search for the few edits of a text that split the models."""

from collections.abc import Generator, Iterator, Sequence
from itertools import combinations

import numpy as np

from dxonnx.constraints.text import Edits, TextConstraint, edited
from dxonnx.preprocessing.tokenizer import Tokenizer
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.text_climb import Climb, Outcome, Trial
from dxonnx.spaces.text import text_batch
from dxonnx.types import Array

TRIES = 60  # per seed, at an effort of 1
_SEEDS_AT_ONCE = 64  # more fill batches better, but look at the clock and store findings less often
_ALL_SUBSETS = 4  # of up to so many edits, shrinking tries every subset
_RESPELLINGS = 3  # per edit, the other spellings that shrinking tries alone

Steps = Generator[Trial, Outcome, None]


def search(state: SearchState[TextConstraint]) -> Iterator[None]:
    rows = state.without_hit().tolist()
    for start in range(0, len(rows), _SEEDS_AT_ONCE):
        part = rows[start : start + _SEEDS_AT_ONCE]
        _run(state, {row: _climb(state, row).steps(state.budget(TRIES)) for row in part})
        yield


def shrink(state: SearchState[TextConstraint], rows: Array) -> None:
    """Undo every edit that is not needed, and see whether another slip in one word is enough."""
    for start in range(0, len(rows), _SEEDS_AT_ONCE):
        part = rows[start : start + _SEEDS_AT_ONCE].tolist()
        _run(state, {row: _fewer_edits(state, row) for row in part})


def _fewer_edits(state: SearchState[TextConstraint], row: int) -> Steps:
    seed = state.seeds[row, 0]
    edits: Edits = state.constraint.edits(seed, state.points[row, 0]) or {}
    for site in sorted(edits):
        rest = {other: new for other, new in edits.items() if other != site}
        if len(edits) > _ALL_SUBSETS and (yield Trial(edited(seed, rest))).is_hit:
            edits = rest
    sizes = range(1, len(edits)) if len(edits) <= _ALL_SUBSETS else ()
    for sites in (each for size in sizes for each in combinations(sorted(edits), size)):
        subset = {site: edits[site] for site in sites}
        if (yield Trial(edited(seed, subset))).is_hit:
            edits = subset
            break
    climb = _climb(state, row)
    for site in sorted(edits) if 1 < len(edits) <= _ALL_SUBSETS else ():
        others = [each for each in climb.spellings(site) if each != edits[site]]
        for spelling in others[: state.budget(_RESPELLINGS)]:
            if (yield Trial(edited(seed, {site: spelling}))).is_hit:
                return


def _climb(state: SearchState[TextConstraint], row: int) -> Climb:
    encoders = [model.encoder for model in state.ensemble.models]
    tokenizers = [encoder.ids for encoder in encoders if isinstance(encoder, Tokenizer)]
    seed, on_seed = state.seeds[row, 0], state.on_seeds[:, [row]]
    margin = float(state.oracle.judge(on_seed, on_seed).margin[0])
    sites = state.constraint.sites(seed)
    return Climb(seed, sites, state.constraint.most, margin, tokenizers, state.rng)


def _run(state: SearchState[TextConstraint], searches: dict[int, Steps]) -> None:
    """Take a step of each seed's search at a time, so that their texts share batches."""
    trials = {row: trial for row, steps in searches.items() if (trial := next(steps, None))}
    while trials:
        for row, outcome in zip(list(trials), _outcomes(state, trials), strict=True):
            try:
                trials[row] = searches[row].send(outcome)
            except StopIteration:
                del trials[row]


def _outcomes(state: SearchState[TextConstraint], trials: dict[int, Trial]) -> Sequence[Outcome]:
    rows, texts = np.array(list(trials)), text_batch(each.text for each in trials.values())
    allowed = np.array([each.is_allowed for each in trials.values()])
    on_seeds, hits = state.on_seeds[:, rows], np.zeros(len(rows), bool)
    answers = on_seeds.copy()
    if allowed.any():
        answers[:, allowed], hits[allowed] = state.judge(rows[allowed], texts[allowed])
    if not allowed.all():
        participants = state.ensemble.participants
        answers[:, ~allowed] = state.evaluator.answers(
            participants, texts[~allowed], on_seeds[:, ~allowed]
        )
    differ, margins = state.oracle.judge(answers, on_seeds)
    losses = np.nan_to_num(np.where(differ, -margins, margins), nan=np.inf)
    crossed = state.crossed(rows, answers) & ~differ
    return list(map(Outcome, losses.tolist(), crossed.tolist(), hits.tolist()))
