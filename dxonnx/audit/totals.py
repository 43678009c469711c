"""The counts that a run adds up as it goes."""

import math
from collections import Counter
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from dxonnx.audit.marks import Marks
from dxonnx.portable.oracles.base import Oracle


class Totals(BaseModel):
    """Most fields mean what they do in run.json's `counts`."""

    model_config = ConfigDict(extra="forbid")

    agreed: int = 0
    partly_agreed: int = 0
    natural: int = 0
    ties: int = 0
    confident_ties: int = 0
    nonfinite_seeds: int = 0
    skipped: int = 0
    labelled: int = 0
    evaluations: int = 0
    nonfinite: int = 0
    coverage_inputs: int = 0
    seeds_with_finding: int = 0
    searched_with_finding: int = 0  # of those, the ones searched to the end in every task
    correct: Counter[int] = Field(default_factory=Counter)  # by model
    marks: Marks = Field(default_factory=Counter)  # of the seeds with a finding
    searched_marks: Marks = Field(default_factory=Counter)  # of those searched to the end
    largest_unchanged: dict[int, float] = {}  # by head; of these two, the larger is kept
    largest_searched: dict[int, float] = {}

    # The rest are by task.
    begun: Counter[int] = Field(default_factory=Counter)  # seeds
    searched: Counter[int] = Field(default_factory=Counter)  # seeds searched to the end
    findings: Counter[int] = Field(default_factory=Counter)
    searched_findings: Counter[int] = Field(default_factory=Counter)  # of the searched seeds
    task_marks: dict[int, Marks] = {}
    searched_task_marks: dict[int, Marks] = {}

    def __add__(self, other: "Totals") -> "Totals":
        sums = {key: _sum(value, getattr(other, key)) for key, value in self}
        return self.model_copy(update=sums)


def largest(head: int, oracle: Oracle, widest: float) -> dict[int, float]:
    """One head's entry among the largest differences, if it has one. `widest` is a margin."""
    difference = oracle.difference(widest) if math.isfinite(widest) else None
    return {} if difference is None else {head: difference}


def _sum(first: Any, second: Any) -> Any:
    if type(first) is not dict:
        return first + second
    if any(isinstance(value, float | int) for value in (first | second).values()):
        return {at: max(first.get(at, 0), second.get(at, 0)) for at in first | second}
    return {at: first.get(at, Counter()) + second.get(at, Counter()) for at in first | second}
