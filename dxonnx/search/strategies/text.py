"""Greedy search for the few edits of a text that split the models."""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.inputs.text.constraints.base import Edits, TextConstraint, edited
from dxonnx.inputs.text.space import text_batch
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.encoders.strings import Strings
from dxonnx.search.state import SPARE_MARGIN, SearchState
from dxonnx.search.strategies.text_climb import Climb, Outcome, Steps, Trial
from dxonnx.search.strategies.text_weights import site_weights
from dxonnx.search.strongest import BestSoFar

TRIES = 90  # per seed at most, at an effort of 1; most seeds are given up far sooner
_SEEDS_AT_ONCE = 64  # more fill batches better, but look at the clock and store findings less often
_ALL_SUBSETS = 4  # of up to so many edits, shrinking tries every subset, which doubles with each
_RESPELLINGS = 3  # per edit, the other spellings that shrinking tries alone, at a run each
_FEWEST_TRIES, _MOST_TRIES = 12, 50  # to amplify; past the fewest, only while a level is in reach
_GROWTH = 2.0  # of the widest gap so far, which later tries may bring; more gives up later

Judge = Callable[[Array, Array], tuple[Answers, Array]]  # as `SearchState.judge`


def search(state: SearchState[TextConstraint]) -> Iterator[None]:
    rows = state.without_hit().tolist()
    for start in range(0, len(rows), _SEEDS_AT_ONCE):
        climbs = {row: _climb(state, row) for row in rows[start : start + _SEEDS_AT_ONCE]}
        state.learnt, useful = climbs, [climb for climb in climbs.values() if climb.sites]
        for climb, weights in zip(useful, site_weights(state, useful), strict=True):
            climb.weights = weights
        _run_together(state, state.judge, {row: _first_hit(state, row) for row in climbs})
        yield


def shrink(state: SearchState[TextConstraint], rows: Array) -> None:
    """Undo every edit that is not needed, and see whether another slip in one word is enough."""
    _run_together(state, state.judge, {row: _fewer_edits(state, row) for row in rows.tolist()})


def amplify(best: BestSoFar[TextConstraint]) -> None:
    """The same search goes on from each finding, until it is confident."""

    def judge(rows: Array, texts: Array) -> tuple[Answers, Array]:
        answers, margins = best.judge(rows, texts)
        return answers, margins > 0

    rows = best.rows[_is_open(best, best.rows)].tolist()
    _run_together(best.state, judge, {row: _stronger(best, row) for row in rows})


def _first_hit(state: SearchState[TextConstraint], row: int) -> Steps:
    return _climb(state, row).steps(state.budget(TRIES), lambda _: bool(state.hit[row]))


def _is_open(best: BestSoFar[TextConstraint], rows: Array) -> Array:
    confident = best.state.oracle.level_margins[-1] * SPARE_MARGIN
    return best.may_grow(rows) & (best.margin[rows] < confident)


def _stronger(best: BestSoFar[TextConstraint], row: int) -> Steps:
    state, climb, rows = best.state, _climb(best.state, row), np.array([row])

    def is_done(tried: int) -> bool:
        is_early = tried < state.budget(_FEWEST_TRIES)
        return not (_is_open(best, rows) & best.goes_on(rows, _GROWTH, is_early=is_early))[0]

    edits = state.constraint.edits(climb.seed, best.points[row, 0])
    start = (edits, -float(best.margin[row])) if edits else None
    return climb.steps(state.budget(_MOST_TRIES), is_done, start)


def _fewer_edits(state: SearchState[TextConstraint], row: int) -> Steps:
    climb = _climb(state, row)
    edits: Edits = state.constraint.edits(climb.seed, state.points[row, 0]) or {}

    def is_hit(fewer: Edits) -> Generator[list[Trial], Sequence[Outcome], bool]:
        text = edited(climb.seed, fewer)
        return not climb.has_missed(text) and (yield [Trial(text)])[0].is_hit

    for site in sorted(edits):
        rest = {other: new for other, new in edits.items() if other != site}
        if len(edits) > _ALL_SUBSETS and (yield from is_hit(rest)):
            edits = rest
    sizes = range(1, len(edits)) if len(edits) <= _ALL_SUBSETS else ()
    for sites in (each for size in sizes for each in combinations(sorted(edits), size)):
        if (yield from is_hit(subset := {site: edits[site] for site in sites})):
            edits = subset
            break
    for site in sorted(edits) if 1 < len(edits) <= _ALL_SUBSETS else ():
        others = [each for each in climb.spellings(site) if each != edits[site]]
        for spelling in others[: state.budget(_RESPELLINGS)]:
            if (yield from is_hit({site: spelling})):
                return


def _climb(state: SearchState[TextConstraint], row: int) -> Climb:
    if climb := state.learnt.get(row):
        return climb
    encoders = [model.encoder for model in state.ensemble.models]
    tokenizers = [each.ids for each in encoders if isinstance(each, Tokenizer | Strings)]
    seed, on_seed = state.seeds[row, 0], state.on_seeds[:, [row]]
    margin = float(state.oracle.judge(on_seed, on_seed).margin[0])
    sites = state.constraint.sites(seed)
    rng = np.random.default_rng(state.rng.integers(2**63))  # amplifying leaves the state's alone
    return Climb(seed, sites, state.constraint.most, margin, tokenizers, rng)


def _run_together(
    state: SearchState[TextConstraint], judge: Judge, searches: dict[int, Steps]
) -> None:
    """Take a step of each seed's search at a time, so that their texts share batches."""
    trials = {row: trial for row, steps in searches.items() if (trial := next(steps, None))}
    while trials:
        outcomes = iter(_outcomes(state, judge, trials))
        for row, own in list(trials.items()):
            try:
                trials[row] = searches[row].send(list(islice(outcomes, len(own))))
            except StopIteration:
                del trials[row]


def _outcomes(
    state: SearchState[TextConstraint], judge: Judge, by_row: dict[int, list[Trial]]
) -> Sequence[Outcome]:
    rows = np.repeat(list(by_row), list(map(len, by_row.values())))
    trials = [trial for own in by_row.values() for trial in own]
    texts = text_batch(each.text for each in trials)
    allowed = np.array([each.is_allowed for each in trials])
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
