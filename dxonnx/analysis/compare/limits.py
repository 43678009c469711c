"""The user's own limits on a comparison, which are the only thing that can clear a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from dxonnx.analysis.compare.tallies import TALLIES
from dxonnx.analysis.compare.tallies.boxes import AVERAGE_PRECISION
from dxonnx.errors import ConfigError
from dxonnx.oracles import Oracle
from dxonnx.run_folder.comparison import Estimate, Figure, Limit, Measures, Pair
from dxonnx.types import for_type
from dxonnx.words import counted, percent

Name = Literal["max-drift", "max-flips", "max-accuracy-drop"]

_SUBJECTS: dict[Name, str] = {
    "max-drift": "drift",
    "max-flips": "share of flips",
    "max-accuracy-drop": "drop in accuracy",
}


@dataclass(frozen=True)
class Limits:
    """They apply to the figures on the seeds as they are."""

    drift: float | None = None
    flips: float | None = None
    accuracy_drop: float | None = None

    def __post_init__(self) -> None:
        for name, limit in self.given().items():
            most = math.inf if name == "max-drift" else 1
            if not (isinstance(limit, Real) and math.isfinite(limit) and 0 <= float(limit) <= most):
                wanted = "a number from 0 up" if most > 1 else "a share from 0 to 1"
                raise ConfigError(f"--{name} takes {wanted}, such as 0.01, not {limit!r:.60}")

    def given(self) -> dict[Name, float]:
        limits = zip(_SUBJECTS, (self.drift, self.flips, self.accuracy_drop), strict=True)
        return {name: limit for name, limit in limits if limit is not None}

    def apply(self, pairs: Sequence[Pair], labelled_head: str | None) -> list[Limit]:
        """The labels belong to one head, so only that one has an accuracy to limit."""
        return [
            _check(name, float(limit), at, pair)
            for at, pair in enumerate(pairs)
            for name, limit in self.given().items()
            if name != "max-accuracy-drop" or pair.head == labelled_head or pair.verdict == "broken"
        ]


def has_accuracy(oracle: Oracle) -> bool:
    """Whether labels give these answers an accuracy to limit. A detector's is its AP."""
    return oracle.has_accuracy or for_type(TALLIES, oracle).has_average_precision


def _check(name: Name, limit: float, at: int, pair: Pair) -> Limit:
    value: float | None = None
    passed = False
    found = _measured(name, pair.unchanged)
    precision = next((each for each in pair.figures if each.name == AVERAGE_PRECISION), None)
    if pair.verdict == "broken":
        value = found.value if found else None
        text = f"It is broken, which fails any limit. {pair.reason}"
    elif obstacle := _obstacle(name, pair, precision):
        text = f"Nothing was measured to hold against --{name} {limit:g}. {obstacle}"
    else:
        subject = f"{_SUBJECTS[name]} on {counted(_seeds(name, pair.unchanged), 'seed')}"
        if found is None:
            assert precision is not None  # or else there would be an obstacle
            value = (precision.reference or 0) - (precision.candidate or 0)
            subject = "drop in average precision"
        else:
            value = found.value
        passed = value <= limit
        side = "within" if passed else "above"
        text = f"Its {subject} is {_shown(name, value)}, {side} --{name} {limit:g}."
        if passed and found:
            text += _caveats(name, limit, found, pair)
    return Limit(name=name, pair=at, limit=limit, value=value, passed=passed, text=text)


def _measured(name: Name, measures: Measures) -> Estimate | None:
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
    return measures.seeds - (measures.reference_nonfinite if name == "max-drift" else 0)


def _caveats(name: Name, limit: float, found: Estimate, pair: Pair) -> str:
    """The ways in which a figure that is within its limit might not be."""
    text = ""
    if found.high > limit:
        text += f" On other seeds like these it could be up to {_shown(name, found.high)}."
    changed = [(e.value, c.name) for c in pair.conditions[1:] if (e := _measured(name, c))]
    if changed and (worst := max(changed))[0] > limit:
        text += f" Under {worst[1]} it is {_shown(name, worst[0])}."
    return text


def _shown(name: Name, figure: float) -> str:
    return f"{figure:.3g}" if name == "max-drift" else "-" * (figure < 0) + percent(abs(figure))
