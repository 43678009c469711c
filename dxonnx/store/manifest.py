"""The contents of `run.json` and of the validation files."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import Field

from dxonnx.core.config import Rule
from dxonnx.core.records.comparison import Comparison
from dxonnx.core.records.findings import Check, Stored, if_used
from dxonnx.portable.oracles.base import Level
from dxonnx.store.backdoor import Backdoor
from dxonnx.store.certificates import Certification
from dxonnx.store.grades import Graded
from dxonnx.store.proof import Proof

FORMAT = 3


class LayerCounts(Stored):
    name: str
    before: int
    after: int
    total: int


class CoverageCounts(Stored):
    """`before` is by the seeds alone; `after` adds the findings and the coverage inputs."""

    before: int
    after: int
    total: int
    layers: list[LayerCounts]


class ModelEntry(Stored):
    name: str
    path: str
    relative_path: str | None  # from the run folder
    sha256: str
    runtime: str = "onnxruntime"
    provider: str  # the one that really ran
    no_gradient_reason: str | None
    gradient_device: str | None = if_used()  # torch's: "cpu" or "cuda"
    preprocess: dict[str, Any]
    head: dict[str, Any]  # its decoder for the first of the run's heads


class HeadEntry(Stored):
    """How one head of the models was read and compared. The lists have an entry per model."""

    name: str | None  # only where there are several
    oracle: dict[str, Any]  # its kind, and the value of each of its keys
    reason: str | None = None  # why the graph suggested it, unless the user chose it
    min_margin: float = Field(ge=0, allow_inf_nan=False)
    class_names: list[str]
    outputs: list[str]
    decoders: list[dict[str, Any]]

    @property
    def rule(self) -> Rule:
        return Rule(**{key: self.oracle[key] for key in self.oracle.keys() & Rule.model_fields})


def _found(found: int, searched: int, cut_short: int, found_cut_short: int) -> tuple[int, int]:
    """Seeds with a finding, and of how many. Seeds cut short can raise that share, never lower it.

    With them it is a lower bound, which counts only where it is the larger or the only figure.
    """
    ended, begun = found - found_cut_short, searched + cut_short
    return (ended, searched) if searched and ended * begun >= found * searched else (found, begun)


class ConstraintCounts(Graded):
    constraint: str
    head: str | None = if_used()
    unit: str
    limit: float
    searched: int  # seeds, to the end
    findings: int
    cut_short: int = 0  # seeds whose search began and did not end
    cut_short_with_finding: int = 0

    @property
    def found(self) -> tuple[int, int]:
        return _found(self.findings, self.searched, self.cut_short, self.cut_short_with_finding)

    @property
    def has_rate(self) -> bool:
        """A search that was cut short before its first finding has not measured 0%."""
        return bool(self.findings or (self.searched and not self.cut_short))


class Counts(Graded):
    seeds: int  # screened: the sum of the next four, less `partly_agreed`
    agreed: int
    natural: int
    ties: int
    nonfinite_seeds: int
    skipped: int
    findings: int
    seeds_with_finding: int
    nonfinite: int
    coverage_inputs: int
    evaluations: int  # inputs run through one model, forwards or forwards and backwards
    labelled: int
    correct: list[int]  # per model, of the labelled seeds
    constraints: list[ConstraintCounts]
    # Among `natural` or `ties`, and `agreed` too: detectors are searched on their other objects.
    partly_agreed: int = 0
    # By place in `heads`, for masks and pictures: the largest difference between two answers.
    largest_unchanged: dict[int, float] = Field({}, exclude_if=lambda given: not given)
    largest_searched: dict[int, float] = Field({}, exclude_if=lambda given: not given)
    confident_ties: int = 0  # the ties in which some model is not tied itself
    cut_short: int = 0  # agreed, but not searched to the end under every constraint
    cut_short_with_finding: int = 0

    @property
    def searched(self) -> int:
        return self.agreed - self.cut_short

    @property
    def differing(self) -> int:
        """The seeds on which the models differ as they are, by more than rounding."""
        return self.natural + self.confident_ties + self.nonfinite_seeds

    @property
    def found(self) -> tuple[int, int]:
        return _found(
            self.seeds_with_finding, self.searched, self.cut_short, self.cut_short_with_finding
        )

    @property
    def rate(self) -> float:
        """The share of the searched seeds that have a finding."""
        count, total = self.found
        return count / total if total else 0.0

    def from_level(self, level: Level) -> Self:
        """The same seeds, counted as having a finding only if it reaches this level."""
        if level == "close":
            return self
        constraints = [each._counting(level, "findings") for each in self.constraints]
        counts = self._counting(level, "seeds_with_finding")
        return counts.model_copy(update={"constraints": constraints})


class LayerPair(Stored):
    names: tuple[str, str]
    snr_db: float | None  # `None` where the two layers are identical


class LayerComparison(Stored):
    """Two models of one architecture, layer by layer, on the findings."""

    models: tuple[int, int]
    findings: int
    layers: list[LayerPair]
    first_divergent: int | None  # a position in `layers`


class ValidationCounts(Stored):
    providers: list[str]
    held: int
    one_provider_only: int
    failed: int
    score_difference: float


class Validation(Stored):
    """Every finding, run again in fresh sessions."""

    time: str
    environment: dict[str, Any]
    counts: ValidationCounts
    checks: list[Check]


class Gate(Stored):
    """What `--fail-above` and `--fail-level` ask of a run."""

    limit: float | None = Field(None, ge=0, le=1)
    level: Level = "close"


StopReason = Literal["seeds exhausted", "time limit", "target coverage", "interrupted", "running"]


class Manifest(Stored):
    format: int = FORMAT
    first_format: int = FORMAT  # in which the run began
    command: Literal["run", "compare", "backdoor", "prove", "certify"] = "run"
    started: str
    stop_reason: StopReason  # "running" also after a crash
    settings: dict[str, Any]
    relative_paths: dict[str, str] = {}  # each path in the settings, as seen from the run folder
    seeds_sha256: str
    profile_sha256: str | None
    space: dict[str, Any]
    class_names: list[str]  # of the first head
    models: list[ModelEntry] = Field(min_length=1)
    heads: list[HeadEntry] = Field(min_length=1)
    provider: str
    device_note: str | None  # why onnxruntime did not use CUDA
    shard_size: int | None = Field(None, ge=1)  # the most seeds; it is larger on a GPU
    environment: dict[str, Any]
    counts: Counts
    coverage: list[CoverageCounts]  # per model
    search_seconds: float
    warnings: list[str]
    comparison: Comparison | None = None
    gate: Gate | None = if_used()  # of a run
    backdoor: Backdoor | None = if_used()
    proof: Proof | None = if_used()
    certification: Certification | None = if_used()
    partings: list[LayerComparison] = []
    validation: ValidationCounts | None = None
    seeds_changed: bool = False  # while the run was reading them

    @property
    def is_finished(self) -> bool:
        """Whether the command came to its own end, which a time limit is."""
        return self.stop_reason not in ("running", "interrupted")

    @property
    def amplified(self) -> bool:
        """Whether findings were pushed to their strongest. If not, levels are lower bounds."""
        search = self.settings.get("search")
        return isinstance(search, dict) and search.get("amplify") is True

    def head(self, name: str | None) -> HeadEntry:
        """The head that a record names."""
        return next(each for each in self.heads if each.name == name)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
