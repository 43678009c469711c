"""The lines of a run folder's logs. Fields that a later release adds are ignored on reading."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from dxonnx.inputs.space import Array

Prediction = int | float | list[float]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="null")


class Record(Stored):
    log: ClassVar[str]  # the file that holds records of this kind

    seed: int = Field(ge=0)  # its index in the whole seed source
    seed_name: str | None = None


class Disagreement(Record):
    predictions: list[Prediction]  # one per model
    confidences: list[float] | None = None  # each model's probability for its prediction
    margin: float = 0.0
    dissenter: int | None = None  # the one model that stands against a majority
    label: int | float | None = None
    correct: list[bool] | None = None  # per model, where there is a label


class Finding(Disagreement):
    """An input, within a constraint of its seed, on which the untouched models disagree."""

    log = "findings.jsonl"

    constraint: str
    file: str
    seed_file: str | None = None  # for all but tables, which have `columns`
    seed_predictions: list[Prediction] = []
    size: float = 0.0  # in the constraint's unit
    relative_size: float = 0.0  # as a share of the largest that the constraint allows
    change: str = ""
    parameters: list[list[float]] = []
    columns: list[tuple[int, float, float]] = []  # column, value in the seed, value now
    outputs: list[int] = []  # the outputs that decide the matter
    scores: list[list[float]] = []  # per model, for those outputs


class Natural(Disagreement):
    """A seed on which the models disagree as it is."""

    log = "natural.jsonl"

    tie: bool = False  # they differ, but by less than the margin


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
    """A record on its way to the run folder, with the inputs that it names by file."""

    record: Record
    files: dict[str, Array]


Status = Literal["held", "one provider only", "failed"]


class Check(Stored):
    """One finding, run again from its saved file."""

    seed: int
    constraint: str
    file: str
    status: Status
    held: dict[str, bool]  # by the provider that really ran
    score_difference: float | None  # the largest, from the scores that were recorded
    predictions: list[Prediction] | None = None  # where they are no longer those recorded
    problem: str | None = None
