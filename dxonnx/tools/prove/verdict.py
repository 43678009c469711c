"""How one attempt at a proof ends."""

from collections.abc import Sequence
from dataclasses import dataclass

from dxonnx.core.records.findings import Result
from dxonnx.store.proof import Method, Outcome

UNCONFIRMED = "an allowed change splits the answers, but too narrowly to be a finding"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    method: Method | None = None
    reason: str | None = None
    results: Sequence[Result] = ()  # to be stored
