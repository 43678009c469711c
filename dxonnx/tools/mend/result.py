"""What mend did, as `--json` prints it."""

from dataclasses import dataclass
from typing import Literal

from dxonnx.core.records.comparison import Verdict
from dxonnx.portable.arrays import Json

Outcome = Literal["mended", "unchanged", "failed"]


@dataclass(frozen=True)
class Judged:
    """A file on the held-out seeds. Of several heads, the figures are those of the worst."""

    ok: bool
    verdict: Verdict
    reason: str
    drift: float | None
    flips: float | None
    ratio: float | None
    bytes: int
    milliseconds: float | None


@dataclass(frozen=True)
class Change:
    cure: str
    text: str
    names: list[str]  # of the reference's nodes or tensors


@dataclass(frozen=True)
class Settings:
    """For the user's own script. `code` is Python that defines `settings`, the keyword arguments
    to add to `function`. Where those do not suffice, it also defines `finish(model)`."""

    function: str
    code: str


@dataclass(frozen=True)
class Mend:
    ok: bool
    outcome: Outcome
    out: str | None  # `None` if nothing was written
    reference: str
    candidate: str
    reference_cost: Json
    before: Judged
    after: Judged  # the file that was written, or else the one that came nearest
    changes: list[Change]
    settings: Settings | None
    chosen_on: int  # seeds
    judged_on: int  # other seeds
    trials: int  # on the first seeds
    judged: int  # files, on the others
    timed_on: Json
    notes: list[str]
