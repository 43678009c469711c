"""The counts that no log holds, which a run adds up as it goes."""

import math
from collections import Counter
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from dxonnx.portable.oracles.base import Oracle


class Totals(BaseModel):
    """The fields mean what they do in run.json's `counts`."""

    model_config = ConfigDict(extra="forbid")

    agreed: int = 0
    confident_ties: int = 0
    nonfinite_seeds: int = 0  # one that gives NaN only in a batch has no record
    labelled: int = 0
    evaluations: int = 0
    correct: Counter[int] = Field(default_factory=Counter)  # by model
    begun: Counter[int] = Field(default_factory=Counter)  # seeds, by task
    searched: Counter[int] = Field(default_factory=Counter)  # of those, the ones that ended
    largest_unchanged: dict[int, float] = {}  # by head; of these two, the larger is kept
    largest_searched: dict[int, float] = {}

    def __add__(self, other: "Totals") -> "Totals":
        sums = {key: _sum(value, getattr(other, key)) for key, value in self}
        return self.model_copy(update=sums)


def largest(head: int, oracle: Oracle, widest: float) -> dict[int, float]:
    """One head's entry among the largest differences, if it has one. `widest` is a margin."""
    difference = oracle.difference(widest) if math.isfinite(widest) else None
    return {} if difference is None else {head: difference}


def _sum(first: Any, second: Any) -> Any:
    if isinstance(first, int | Counter):
        return first + second
    return {at: max(first.get(at, 0), second.get(at, 0)) for at in first | second}
