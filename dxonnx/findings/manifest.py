"""The contents of `run.json` and of the validation files."""

from typing import Any, Literal

from dxonnx.findings.records import Check, Prediction, Stored

FORMAT = 1
_SHOWN_VALUES = 5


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
    provider: str  # the one that really ran
    no_gradient_reason: str | None
    preprocess: dict[str, Any]
    head: dict[str, Any]


def _found(found: int, searched: int, cut_short: int, found_cut_short: int) -> tuple[int, int]:
    """Seeds with a finding, and of how many. Seeds cut short can raise that share, never lower it.

    With them it is a lower bound, which counts only where it is the larger or the only figure.
    """
    ended, begun = found - found_cut_short, searched + cut_short
    return (ended, searched) if searched and ended * begun >= found * searched else (found, begun)


class ConstraintCounts(Stored):
    constraint: str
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


class Counts(Stored):
    seeds: int  # screened: the sum of the next four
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


class LayerParting(Stored):
    names: tuple[str, str]
    snr_db: float | None  # `None` where the two layers are identical


class Parting(Stored):
    """Two models of one architecture, layer by layer, on the findings."""

    models: tuple[int, int]
    findings: int
    layers: list[LayerParting]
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


StopReason = Literal["seeds exhausted", "time limit", "target coverage", "interrupted", "running"]


class Manifest(Stored):
    format: int = FORMAT
    started: str
    stop_reason: StopReason  # "running" also after a crash
    settings: dict[str, Any]
    seeds_sha256: str
    profile_sha256: str | None
    space: dict[str, Any]
    class_names: list[str]
    models: list[ModelEntry]
    provider: str
    device_note: str | None
    environment: dict[str, Any]
    counts: Counts
    coverage: list[CoverageCounts]  # per model
    search_seconds: float
    warnings: list[str]
    partings: list[Parting] = []
    validation: ValidationCounts | None = None
    seeds_changed: bool = False  # while the run was reading them

    def describe(self, prediction: Prediction) -> str:
        """A prediction or a label in words: a class's name where there is one."""
        if isinstance(prediction, list):
            shown = ", ".join(f"{value:.4g}" for value in prediction[:_SHOWN_VALUES])
            return f"({shown}{', …' * (len(prediction) > _SHOWN_VALUES)})"
        if isinstance(prediction, float):
            return f"{prediction:.4g}"
        named = 0 <= prediction < len(self.class_names)
        return self.class_names[prediction] if named else str(prediction)
