"""How a candidate's hits differ from the reference's, and what that does to its verdict."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dxonnx.audit.compare.measures import Inputs
from dxonnx.audit.compare.verdict import BORDER, FEWEST_SEEDS, Judged
from dxonnx.core.intervals import wilson
from dxonnx.core.records.comparison import Figure
from dxonnx.core.words import percent
from dxonnx.portable.arrays import Answers, Array

TOP_HIT, QUERIES = "top_hit_changed", "queries"
STORED = "_stored"  # ends the measures of the candidate's queries against the reference's corpus

_DEPTH = 10  # hits whose overlap is measured
# Float16 alone reorders the near-ties of about one query in a hundred, so fewer show nothing.
_ROUNDING_SHARE = 0.02


class Ranked:
    """The reference's scores for some queries, as `(queries, documents)`. A score of minus
    infinity marks a document that is not offered. Scores within `tie` of each other are equal."""

    def __init__(self, scores: Array, tie: float, offered: int) -> None:
        self._scores, self._depth = scores, min(_DEPTH, offered)
        top = np.partition(scores, -self._depth, axis=1)[:, -self._depth :]
        self._best, self._last = top.max(axis=1) - tie, top.min(axis=1) - tie

    def changed(self, other: Array, rows: Array | None = None) -> Array:
        """Whether other scores give another top hit, for each query or for those of `rows`."""
        rows = np.arange(len(other)) if rows is None else rows
        return np.asarray(self._scores[rows, other.argmax(axis=1)] < self._best[rows])

    def hits(self, other: Array) -> Array:
        """For each query: whether its top hit changed, and the overlap of its top ten."""
        top = np.argpartition(other, -self._depth, axis=1)[:, -self._depth :]
        kept = np.take_along_axis(self._scores, top, axis=1) >= self._last[:, None]
        return np.column_stack([self.changed(other), kept.mean(axis=1)])


class Use(NamedTuple):
    """One way in which the candidate takes the reference's place."""

    suffix: str  # of its measures' names
    manner: str  # to start a sentence
    changed: float
    overlap: float


@dataclass(frozen=True)
class Hits:
    queries: int
    uses: list[Use]
    own: float | None  # the share of the reference's top hits that an everyday change alters

    def measures(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for use in self.uses:
            found |= {TOP_HIT + use.suffix: use.changed, f"overlap_at_10{use.suffix}": use.overlap}
        if self.own is not None:
            found[f"own_{TOP_HIT}"] = self.own
        return found | {QUERIES: self.queries}

    def figure(self) -> Figure:
        sentences = [
            f"{self._changes(use)}, and the top ten overlap by {percent(use.overlap)}."
            for use in self.uses
        ]
        if self.own is not None:
            sentences.append(f"Everyday changes alter {percent(self.own)} of the reference's own.")
        return Figure(name="Top hits", text=" ".join(sentences))

    @property
    def ratio(self) -> float:
        """The worst share of changed top hits over the reference's own, or 0 if it cannot count."""
        share = wilson(self._worst.changed, self.queries)
        if self.own is None or self.queries < FEWEST_SEEDS or share.low <= _ROUNDING_SHARE:
            return 0.0
        return share.value / max(self.own, _ROUNDING_SHARE)

    @property
    def _worst(self) -> Use:
        return max(self.uses, key=lambda use: use.changed)

    def weigh(self, judged: Judged) -> Judged:
        """Near-ties change places under everyday changes too, so those are the yardstick."""
        if judged.verdict not in ("close", "unsure") or self.own is None or not self.ratio:
            return judged
        beside = (
            f"{self._changes(self._worst)}, while everyday changes alter {percent(self.own)} of "
            "the reference's own"
        )
        if self.ratio <= BORDER:
            return judged._replace(reason=f"{judged.reason} {beside}.")
        rule = f"{beside}, and a close copy stays under {BORDER:g} times that."
        if wilson(self._worst.changed, self.queries).low > BORDER * self.own:
            return Judged("differs", rule, possible_harm=judged.possible_harm)
        doubt = f"{rule} More queries would tell whether that is chance."
        return Judged("unsure", doubt, possible_harm=judged.possible_harm)

    def _changes(self, use: Use) -> str:
        queries = f"{percent(use.changed)} of {self.queries:,} queries"
        return f"{use.manner}, {queries} get another top hit"


class Ranking(ABC):
    """Follows one pair of models. Each batch comes unchanged, and then under each change."""

    def __init__(self) -> None:
        self._conditions: list[Answers] = []

    def see(self, inputs: Inputs, reference: Answers, candidate: Answers) -> None:
        if inputs.condition == 0:
            self._seeds, self._candidate, self._conditions = inputs.values, candidate, []
        self._conditions.append(reference)

    def end_batch(self) -> None:
        self.add(self._seeds, self._candidate, self._conditions)

    @abstractmethod
    def add(self, seeds: Array, candidate: Answers, reference: list[Answers]) -> None:
        """`reference` has its answers under each condition."""

    @abstractmethod
    def hits(self) -> Hits | None:
        """`None` if no query has a choice of hits."""
