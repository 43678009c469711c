"""What `prove` adds to `run.json`."""

from collections import Counter
from typing import Literal, get_args

from pydantic import Field

from dxonnx.core.records.findings import Stored, if_used

Outcome = Literal["proved", "found", "natural", "open"]
Method = Literal["search", "enumeration", "bounds", "branching"]  # from cheap to dear

SEED_TIME = 10.0  # seconds, unless the user gives another


class SeedOutcome(Stored):
    seed: int
    seed_name: str | None = if_used()
    outcome: Outcome
    method: Method | None = None  # that proved or found it; of several, the dearest
    reason: str | None = None  # why it is open


class Proof(Stored):
    margin: float = Field(ge=0, allow_inf_nan=False)  # that no split reaches; 0 rules out any
    seed_time: float
    vnnlib: bool = False
    outcomes: list[SeedOutcome]

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(each.outcome for each in self.outcomes)
        return {outcome: counts[outcome] for outcome in get_args(Outcome)}

    @property
    def command(self) -> str:
        """With the flags that a config file does not hold."""
        words = ["prove"]
        if self.seed_time != SEED_TIME:
            words.append(f"--seed-time {self.seed_time:g}")
        if self.vnnlib:
            words.append("--vnnlib")
        return " ".join(words)
