"""The counts that a run adds up as it goes."""

from collections import Counter
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from dxonnx.audit.marks import Marks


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


def _sum(first: Any, second: Any) -> Any:
    if type(first) is not dict:
        return first + second
    return {at: first.get(at, Counter()) + second.get(at, Counter()) for at in first | second}
