"""The user's own limits on a comparison, which decide in the verdict's place."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args

from dxonnx.audit.compare.ranking.base import QUERIES, STORED, TOP_HIT
from dxonnx.audit.compare.verdict import FEWEST_SEEDS, could_miss, repeats
from dxonnx.core.errors import ConfigError
from dxonnx.core.intervals import most_share, wilson
from dxonnx.core.records.comparison import Drift, Estimate, Figure, Limit, Measures, Pair, Verdict
from dxonnx.core.words import counted, percent
from dxonnx.kinds.boxes.tally import AVERAGE_PRECISION
from dxonnx.kinds.registry import kind_of
from dxonnx.portable.oracles.base import Oracle

Name = Literal["max-drift", "max-flips", "max-accuracy-drop", "max-top-hit-changes"]

_SUBJECTS: dict[Name, str] = {
    "max-drift": "drift",
    "max-flips": "share of flips",
    "max-accuracy-drop": "drop in accuracy",
    "max-top-hit-changes": "share of changed top hits",
}


@dataclass(frozen=True)
class Limits:
    """They apply to the figures on the seeds as they are, in every way of calling the models."""

    drift: float | None = None
    flips: float | None = None
    accuracy_drop: float | None = None
    accept: Sequence[Verdict] = ()  # that pass besides `same` and `close`, where no limit decides
    top_hit_changes: float | None = None

    def __post_init__(self) -> None:
        for name, limit in self.given().items():
            most = math.inf if name == "max-drift" else 1
            if not (isinstance(limit, Real) and math.isfinite(limit) and 0 <= float(limit) <= most):
                wanted = "a number from 0 up" if most > 1 else "a share from 0 to 1"
                raise ConfigError(f"--{name} takes {wanted}, such as 0.01, not {limit!r:.60}")

    def given(self) -> dict[Name, float]:
        values = self.drift, self.flips, self.accuracy_drop, self.top_hit_changes
        limits = zip(_SUBJECTS, values, strict=True)
        return {name: limit for name, limit in limits if limit is not None}

    def apply(
        self, pairs: Sequence[Pair], labelled: Collection[str | None], distinct: float = math.inf
    ) -> list[Limit]:
        """`labelled` names the heads that have an accuracy. `distinct` seeds differ."""
        ranked = {pair.candidate for pair in pairs if TOP_HIT in pair.measures}
        return [
            _check(name, float(limit), at, pair, distinct)
            for at, pair in enumerate(pairs)
            for name, limit in self.given().items()
            if _applies(name, pair, labelled, ranked)
        ]


def verdicts_in(accept: Any) -> list[Verdict]:
    """What a user gave for `--accept`: one verdict, several or `None`."""
    if accept is None:
        return []
    verdicts = list(accept) if isinstance(accept, list | tuple | set) else [accept]
    for verdict in verdicts:
        if not (isinstance(verdict, str) and verdict in get_args(Verdict)):
            known = ", ".join(get_args(Verdict))
            raise ConfigError(f"--accept takes one of {known}, not {verdict!r:.60}")
    return verdicts


def has_accuracy(oracle: Oracle) -> bool:
    """Whether labels give these answers an accuracy to limit. A detector's is its AP."""
    return oracle.has_accuracy or kind_of(oracle).tally.has_average_precision


def _applies(name: Name, pair: Pair, labelled: Collection[str | None], ranked: set[int]) -> bool:
    """Not every head has labels, and an output that no decoder reads may have no flips. A
    candidate that is not among the `ranked` has no top hits in any head, and fails for that."""
    if pair.is_faulty:
        return True
    if name == "max-top-hit-changes":
        return TOP_HIT in pair.measures or pair.candidate not in ranked
    if name == "max-flips":
        return pair.unchanged.flips is not None or pair.unchanged.drift is None
    return name == "max-drift" or pair.head in labelled


def _check(name: Name, limit: float, at: int, pair: Pair, distinct: float) -> Limit:
    if name == "max-top-hit-changes":
        return _check_top_hits(name, limit, at, pair)
    value: float | None = None
    passed = False
    called = [(e, c) for c in pair.conditions if c.is_limited and (e := _measured(name, c))]
    failing = [each for each in called if each[0].value > limit]
    found, where = next(iter(failing or called), (None, pair.unchanged))
    precision = next((each for each in pair.figures if each.name == AVERAGE_PRECISION), None)
    if pair.is_faulty:
        value, text = found.value if found else None, pair.fault_text
    elif obstacle := _obstacle(name, pair, precision):
        text = f"Nothing was measured to hold against --{name} {limit:g}. {obstacle}"
    else:
        subject = f"{_SUBJECTS[name]} on {counted(_seeds(name, where), 'seed')}"
        if where.is_call:
            subject += f" under '{where.name}'"
        if found is None:
            assert precision is not None  # or else there would be an obstacle
            value = (precision.reference or 0) - (precision.candidate or 0)
            subject = "drop in average precision"
        else:
            value = found.value
        passed, seeds = value <= limit, int(min(_seeds(name, pair.unchanged), distinct))
        side = "within" if passed else "above"
        text = f"Its {subject} is {_shown(name, value)}, {side} --{name} {limit:g}."
        if passed and seeds < FEWEST_SEEDS:
            passed = False
            text += f" But a limit needs at least {FEWEST_SEEDS} seeds that can be measured."
            if seeds < _seeds(name, pair.unchanged):
                text += f" {repeats(pair.unchanged.seeds - seeds)}"
        elif passed:
            text += _caveats(name, limit, found, pair, seeds)
    return Limit(name=name, pair=at, limit=limit, value=value, passed=passed, text=text)


def _check_top_hits(name: Name, limit: float, at: int, pair: Pair) -> Limit:
    """The worse of a corpus embedded afresh and the reference's stored one counts."""
    value, passed = pair.measures.get(TOP_HIT), False
    if pair.is_faulty:
        text = pair.fault_text
    elif value is None:
        text = (
            f"Nothing was measured to hold against --{name} {limit:g}. It needs embeddings of "
            "several different seeds, or one score for each of several pairs that share a query."
        )
    else:
        queries, stored = int(pair.measures[QUERIES]), pair.measures.get(TOP_HIT + STORED, 0)
        where = " against the reference's stored corpus" if stored > value else ""
        value = max(value, stored)
        passed, high = value <= limit, wilson(value, queries).high
        text = (
            f"Its {_SUBJECTS[name]}{where} is {percent(value)} of {queries:,} queries, "
            f"{'within' if passed else 'above'} --{name} {limit:g}."
        )
        if passed and queries < FEWEST_SEEDS:
            passed = False
            text += f" But a limit needs at least {FEWEST_SEEDS} different queries."
        elif passed and high > limit:
            text += f" On other queries like these it could be up to {percent(high)}."
    return Limit(name=name, pair=at, limit=limit, value=value, passed=passed, text=text)


def _measured(name: Name, measures: Measures) -> Estimate | Drift | None:
    if measures.drift is None:  # answers that cannot be compared have no flips or accuracy either
        return None
    if name == "max-accuracy-drop":
        return measures.accuracy.drop if measures.accuracy else None
    return measures.drift if name == "max-drift" else measures.flips


def _obstacle(name: Name, pair: Pair, precision: Figure | None) -> str | None:
    """Why a limit would pass any candidate, and so must fail this one."""
    accuracy = pair.unchanged.accuracy
    if pair.unchanged.drift is None:
        return pair.reason
    if name != "max-accuracy-drop":
        return None
    if precision and precision.reference is None:
        return precision.text
    if not (scores := accuracy or precision):
        return "No seed that could be read has a label."
    return None if scores.reference else "The reference scores 0, so check the labels."


def _seeds(name: Name, measures: Measures) -> int:
    """How many seeds a figure rests on."""
    if name == "max-accuracy-drop" and measures.accuracy:
        return measures.accuracy.seeds
    return measures.seeds - measures.reference_nonfinite


def _caveats(
    name: Name, limit: float, found: Estimate | Drift | None, pair: Pair, seeds: int
) -> str:
    """The ways in which a figure that is within its limit might not be."""
    text = ""
    if found and found.high is not None and found.high > limit:
        text += f" On other seeds like these it could be up to {_shown(name, found.high)}."
    else:
        text += f" {could_miss(seeds, most_share(0, seeds))}"
    changed = [
        (e.value, c.name) for c in pair.conditions if not c.is_call and (e := _measured(name, c))
    ]
    if changed and (worst := max(changed))[0] > limit:
        text += f" Under {worst[1]} it is {_shown(name, worst[0])}."
    return text


def _shown(name: Name, figure: float) -> str:
    if name == "max-drift":
        return f"{figure:.3g}"
    return f"-{percent(-figure)}" if figure < 0 else percent(figure)
