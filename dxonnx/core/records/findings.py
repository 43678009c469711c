"""The lines of a run folder's logs. Fields that a later release adds are ignored on reading."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from dxonnx.portable.arrays import Array, Label
from dxonnx.portable.oracles.base import Level

Prediction = int | float | list[int] | list[float] | str
Cell = float | str | None  # a number, a category, or an empty cell
Move = tuple[int, Cell, Cell]  # a column, its value in the seed, and its value now


def if_used() -> Any:
    """A field that is left out of a record where it is `None`."""
    return Field(None, exclude_if=lambda value: value is None)


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="null", defer_build=True)


class Record(Stored):
    log: ClassVar[str]  # the file that holds records of this kind

    seed: int = Field(ge=0)  # its index in the whole seed source
    seed_name: str | None = None
    head: str | None = if_used()  # where the models have several


class DisputedObject(Stored):
    """An object that one detector has and another lacks, or of which they dispute a part."""

    label: int  # its class
    box: tuple[float, float, float, float]  # x1, y1, x2, y2 in the input's pixels
    scores: list[float]  # per model, the best probability of any box like it
    part: Literal["keypoints", "visibility", "mask", "angle", "columns"] | None = if_used()
    gap: float | None = if_used()  # in that part, as `oracles.box_gaps.LIMITS` measures it
    # The rest is for a finding.
    seed_scores: list[float] | None = if_used()
    model: int | None = if_used()  # the one whose answer changed
    change: Literal["lost", "invented", "relabelled", "moved"] | None = if_used()
    other_label: int | None = if_used()  # the other class in a relabelling


class Continuation(Stored):
    """What a generator writes after a prompt, in three parts."""

    shared: str  # which all the models write
    token: str  # the first at which they part; for a lone model, its first
    rest: str

    @property
    def text(self) -> str:
        return self.shared + self.token + self.rest


class Disagreement(Record):
    predictions: list[Prediction]  # one per model
    confidences: list[float] | None = None  # each model's probability for its prediction
    margin: float = 0.0
    dissenter: int | None = None  # the one model that stands against a majority
    label: Label | None = None
    correct: list[bool] | None = None  # per model, where there is a label
    answers_file: str | None = if_used()  # the whole answers, where they are too large for a line
    conflicts: list[tuple[int, int]] | None = if_used()  # then: the pairs of models that differ
    objects: list[DisputedObject] | None = if_used()  # for detectors, the clearest first


class Strongest(Stored):
    """The most confident split that was found for a finding's seed, within its constraint.

    Each field means what it does in `Finding`. Where no split is more confident than the smallest,
    this describes the smallest again, and names its file.
    """

    file: str
    predictions: list[Prediction]
    margin: float
    confidences: list[float] | None = None
    dissenter: int | None = None
    correct: list[bool] | None = None
    answers_file: str | None = if_used()
    conflicts: list[tuple[int, int]] | None = if_used()
    objects: list[DisputedObject] | None = if_used()
    seed_predictions: list[Prediction] = []
    size: float = 0.0
    relative_size: float = 0.0
    change: str = ""
    parameters: list[list[float]] = []
    motion: list[list[float]] | None = if_used()
    columns: list[Move] = []
    distance: float | None = if_used()
    outputs: list[int] = []
    scores: list[list[float]] = []
    survives: bool | None = if_used()
    continuations: list[Continuation] | None = if_used()

    @classmethod
    def of(cls, finding: "Finding") -> Self:
        return cls.model_validate(vars(finding))


class Finding(Disagreement):
    """An input, within a constraint of its seed, on which the untouched models disagree."""

    log = "findings.jsonl"

    constraint: str
    file: str
    seed_file: str | None = None
    seed_row: list[tuple[int, float]] | None = if_used()  # in its place: a sparse row's non-zeros
    seed_predictions: list[Prediction] = []
    size: float = 0.0  # in the constraint's unit
    relative_size: float = 0.0  # as a share of the largest that the constraint allows
    change: str = ""
    parameters: list[list[float]] = []
    motion: list[list[float]] | None = if_used()  # where it bears on the answers; see `Constraint`
    columns: list[Move] = []
    distance: float | None = if_used()  # those moves together, in spreads of their columns
    outputs: list[int] = []  # the outputs that decide the matter
    scores: list[list[float]] = []  # per model, for those outputs
    level: Level = "close"  # by the margin of `strongest`, or without one by its own
    survives: bool | None = if_used()  # what real inputs go through; `None` if not measured
    continuations: list[Continuation] | None = if_used()  # per model, if they are generators
    seed_tokens: list[str] | None = if_used()  # and then the text of `seed_predictions`
    strongest: Strongest | None = if_used()  # unless the run did not amplify

    @property
    def at_strongest(self) -> Self:
        """The finding as it would be with its strongest input in place of the smallest."""
        if self.strongest is None:
            return self
        return self.model_copy(update=vars(self.strongest) | {"strongest": None})

    @property
    def has_two_inputs(self) -> bool:
        return self.strongest is not None and self.strongest.file != self.file

    @property
    def sides(self) -> list[Prediction]:
        """The predictions that conflict. A lone model stands against its own on the seed."""
        return self.predictions + self.seed_predictions[: len(self.predictions) == 1]


class Natural(Disagreement):
    """A seed on which the models disagree as it is."""

    log = "natural.jsonl"

    tie: bool = False  # they differ, but by less than the margin
    outputs: list[int] | None = if_used()  # those that `predictions` hold, if not all
    searched: bool | None = if_used()  # true if the rest of its answers was searched all the same


class NonFinite(Record):
    """An input for which a model returned NaN or infinity."""

    log = "nonfinite.jsonl"

    constraint: str | None  # `None` for the seed itself
    file: str
    models: list[int]


class CoverageInput(Record):
    """An input, within a constraint of its seed, that was kept because it adds coverage."""

    log = "coverage.jsonl"

    constraint: str
    file: str
    added: list[int]  # goals newly met, per model


class Skipped(Record):
    """A seed that could not be read."""

    log = "skipped.jsonl"

    cause: str


@dataclass(frozen=True)
class Result:
    """A record on its way to the run folder, with the content of the files that it names."""

    record: Record
    files: dict[str, bytes]
    value: Array | None = None  # a finding's input


Status = Literal["held", "one provider only", "failed"]
Outcome = Literal["holds", "fixed", "not reproduced", "not checkable"]
Checked = Literal["finding", "worst seed", "nonfinite input", "fault", "certificate"]


class Check(Stored):
    """One saved input, run again from its file."""

    kind: Checked = "finding"
    seed: int
    constraint: str
    file: str
    status: Status
    outcome: Outcome | None = None  # what a failure means
    held: dict[str, bool]  # by the provider that really ran
    score_difference: float | None  # the largest, from the scores that were recorded
    predictions: list[Prediction] | None = None  # where they are no longer those recorded
    problem: str | None = None

    @classmethod
    def on_one_provider(
        cls,
        kind: Checked,
        seed: int,
        constraint: str,
        file: str,
        provider: str,
        outcome: Outcome,
        problem: str | None,
    ) -> Self:
        return cls(
            kind=kind,
            seed=seed,
            constraint=constraint,
            file=file,
            status="held" if outcome == "holds" else "failed",
            outcome=outcome,
            held={provider: outcome == "holds"},
            score_difference=None,
            problem=problem,
        )


def rank(finding: Finding, unit: float) -> tuple[float, int, str]:
    """Sorts small changes first. A confident disagreement counts as up to half its size.

    `unit` is the oracle's.
    """
    weighted = finding.relative_size / (1 + float(np.tanh(finding.margin / unit)))
    if finding.distance is not None:
        weighted *= finding.distance / (1 + finding.distance)
    return weighted, finding.seed, finding.constraint
