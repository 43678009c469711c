"""Greedy search for the few edits of a text that split the models."""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import combinations

import numpy as np

from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.inputs.text.constraints.base import Edits, TextConstraint, edited
from dxonnx.inputs.text.space import text_batch
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.encoders.strings import Strings
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.text_climb import Climb, Outcome, Trial
from dxonnx.search.strategies.text_weights import site_weights
from dxonnx.search.strongest import BestSoFar

TRIES = 90  # per seed at most, at an effort of 1; most seeds are given up far sooner
_SEEDS_AT_ONCE = 64  # more fill batches better, but look at the clock and store findings less often
_ALL_SUBSETS = 4  # of up to so many edits, shrinking tries every subset, which doubles with each
_RESPELLINGS = 3  # per edit, the other spellings that shrinking tries alone, at a run each
_FEWEST_TRIES, _MOST_TRIES = 12, 50  # to amplify; past the fewest, only while a level is in reach
_GROWTH = 2.0  # of the widest gap so far, which later tries may bring; more gives up later

Steps = Generator[Trial, Outcome, None]
Judge = Callable[[Array, Array], tuple[Answers, Array]]  # as `SearchState.judge`


def search(state: SearchState[TextConstraint]) -> Iterator[None]:
    rows = state.without_hit().tolist()
    for start in range(0, len(rows), _SEEDS_AT_ONCE):
        part = rows[start : start + _SEEDS_AT_ONCE]
        _run_together(state, state.judge, {row: _first_hit(state, row) for row in part})
        yield


def shrink(state: SearchState[TextConstraint], rows: Array) -> None:
    """Undo every edit that is not needed, and see whether another slip in one word is enough."""
    for start in range(0, len(rows), _SEEDS_AT_ONCE):
        part = rows[start : start + _SEEDS_AT_ONCE].tolist()
        _run_together(state, state.judge, {row: _fewer_edits(state, row) for row in part})


def amplify(best: BestSoFar[TextConstraint]) -> None:
    """The same search goes on from each finding, and does not end at a hit."""

    def judge(rows: Array, texts: Array) -> tuple[Answers, Array]:
        answers, margins = best.judge(rows, texts)
        return answers, margins > 0

    rows = best.rows[best.may_grow(best.rows)].tolist()
    _run_together(best.state, judge, {row: _stronger(best, row) for row in rows})


def _stronger(best: BestSoFar[TextConstraint], row: int) -> Steps:
    state, climb = best.state, _climb(best.state, row, best.rng)

    def is_done(tried: int, _: Outcome) -> bool:
        is_early = tried < state.budget(_FEWEST_TRIES)
        return not best.goes_on(np.array([row]), _GROWTH, is_early=is_early)[0]

    start = state.constraint.edits(climb.seed, best.points[row, 0])
    weights = site_weights(state, climb.seed, climb.sites)
    yield from climb.steps(state.budget(_MOST_TRIES), weights, is_done, start)


def _first_hit(state: SearchState[TextConstraint], row: int) -> Steps:
    climb = _climb(state, row, state.rng)
    weights = site_weights(state, climb.seed, climb.sites)
    yield from climb.steps(state.budget(TRIES), weights, lambda _, outcome: outcome.is_hit)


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
    climb = _climb(state, row, state.rng)
    for site in sorted(edits) if 1 < len(edits) <= _ALL_SUBSETS else ():
        others = [each for each in climb.spellings(site) if each != edits[site]]
        for spelling in others[: state.budget(_RESPELLINGS)]:
            if (yield Trial(edited(seed, {site: spelling}))).is_hit:
                return


def _climb(state: SearchState[TextConstraint], row: int, rng: np.random.Generator) -> Climb:
    encoders = [model.encoder for model in state.ensemble.models]
    tokenizers = [each.ids for each in encoders if isinstance(each, Tokenizer | Strings)]
    seed, on_seed = state.seeds[row, 0], state.on_seeds[:, [row]]
    margin = float(state.oracle.judge(on_seed, on_seed).margin[0])
    sites = state.constraint.sites(seed)
    return Climb(seed, sites, state.constraint.most, margin, tokenizers, rng)


def _run_together(
    state: SearchState[TextConstraint], judge: Judge, searches: dict[int, Steps]
) -> None:
    """Take a step of each seed's search at a time, so that their texts share batches."""
    trials = {row: trial for row, steps in searches.items() if (trial := next(steps, None))}
    while trials:
        for row, outcome in zip(list(trials), _outcomes(state, judge, trials), strict=True):
            try:
                trials[row] = searches[row].send(outcome)
            except StopIteration:
                del trials[row]


def _outcomes(
    state: SearchState[TextConstraint], judge: Judge, trials: dict[int, Trial]
) -> Sequence[Outcome]:
    rows, texts = np.array(list(trials)), text_batch(each.text for each in trials.values())
    allowed = np.array([each.is_allowed for each in trials.values()])
    on_seeds, hits = state.on_seeds[:, rows], np.zeros(len(rows), bool)
    answers = on_seeds.copy()
    if allowed.any():
        answers[:, allowed], hits[allowed] = judge(rows[allowed], texts[allowed])
    if not allowed.all():
        participants = state.ensemble.participants
        answers[:, ~allowed] = state.evaluator.answers(
            participants, texts[~allowed], on_seeds[:, ~allowed]
        )
    judgement = state.oracle.judge(answers, on_seeds)
    losses = np.nan_to_num(-judgement.signed, nan=np.inf)
    crossed = state.crossed(rows, answers) & ~judgement.differ
    return list(map(Outcome, losses.tolist(), crossed.tolist(), hits.tolist()))
