"""The user's own limits on a comparison, which are the only thing that can clear a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from dxonnx.errors import ConfigError
from dxonnx.run_folder.comparison import Estimate, Limit, Measures, Pair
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


def _measured(name: Name, measures: Measures) -> Estimate | None:
    if name == "max-accuracy-drop":
        return measures.accuracy.drop if measures.accuracy else None
    if measures.drift is None:  # answers that are all NaN have no flips either
        return None
    return measures.drift if name == "max-drift" else measures.flips


def _check(name: Name, limit: float, at: int, pair: Pair) -> Limit:
    found, subject = _measured(name, pair.unchanged), _SUBJECTS[name]
    value, passed = None if found is None else found.value, False

    def show(figure: float) -> str:
        return f"{figure:.3g}" if name == "max-drift" else "-" * (figure < 0) + percent(abs(figure))

    if pair.verdict == "broken":
        text = f"It is broken, which fails any limit. {pair.reason}"
    elif found is None:
        text = f"No seed gave a {subject} to hold against --{name} {limit:g}."
    else:
        passed = found.value <= limit
        text = (
            f"Its {subject} on {counted(pair.unchanged.seeds, 'seed')} is {show(found.value)}, "
            f"{'within' if passed else 'above'} --{name} {limit:g}."
        )
        if passed and found.high > limit:
            text += f" On other seeds like these it could be up to {show(found.high)}."
        changed = [(e.value, c.name) for c in pair.conditions[1:] if (e := _measured(name, c))]
        if passed and changed and (worst := max(changed))[0] > limit:
            text += f" Under {worst[1]} it is {show(worst[0])}."
    return Limit(name=name, pair=at, limit=limit, value=value, passed=passed, text=text)
