"""The counts that a run adds up as it goes."""

from collections import Counter

from pydantic import BaseModel, ConfigDict, Field


class Totals(BaseModel):
    """Most fields mean what they do in run.json's `counts`."""

    model_config = ConfigDict(extra="forbid")

    agreed: int = 0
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

    # The rest are by task.
    begun: Counter[int] = Field(default_factory=Counter)  # seeds
    searched: Counter[int] = Field(default_factory=Counter)  # seeds searched to the end
    findings: Counter[int] = Field(default_factory=Counter)
    searched_findings: Counter[int] = Field(default_factory=Counter)  # of the searched seeds

    def __add__(self, other: "Totals") -> "Totals":
        return self.model_copy(update={key: value + getattr(other, key) for key, value in self})
