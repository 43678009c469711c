"""What every view of inputs offers. This base class suits any kind."""

from collections.abc import Sequence
from typing import ClassVar, Generic, Protocol, TypeVar

from PIL import Image

from dxonnx.core.records.findings import Finding
from dxonnx.core.space import Space
from dxonnx.inputs.base.exhibits import Exhibit, Line, Passage, Span
from dxonnx.portable.arrays import Array, Json

SpaceT = TypeVar("SpaceT", bound=Space)
Move = tuple[str, str, str]  # what changed, from what, to what


class Evidence(Protocol):
    """A finding with its files. One that is missing or damaged raises `SeedError`."""

    finding: Finding
    names: list[str]  # of the models

    @property
    def decoder(self) -> Json:
        """How the first model's answer was read."""

    @property
    def value(self) -> Array: ...

    @property
    def seed(self) -> Array: ...

    @property
    def answers(self) -> dict[str, Array]:
        """An array per role and per `seed_<role>`, with a row per model. Empty without a file."""


class InputView(Generic[SpaceT]):
    """Shows how a finding differs from its seed. This one has only the constraint's words."""

    legend: ClassVar[Line] = ()  # how to read the exhibits; it stands once, above the gallery
    place: ClassVar[str] = "Column"  # the heading of `places`

    def __init__(self, space: SpaceT) -> None:
        self.space = space

    def seeds(self) -> str:
        """What the seeds are, in the plural."""
        shape = " × ".join(map(str, self.space.shape))
        return f"{self.space.kind}s{shape and ' of '}{shape}, {self.space.dtype.name}"

    def caption(self, finding: Finding) -> str:
        """The change in a few words, for its card. Empty if the exhibits say it all."""
        return finding.change

    def change(self, finding: Finding) -> str:
        """The change as text alone, for findings.csv."""
        return finding.change

    def places(self, finding: Finding) -> list[str]:
        """Where the change lies, in words that other findings share. It reads no file."""
        return [self.space.column_name(column) for column, _, _ in finding.columns]

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        return []

    def canvas(self, value: Array) -> Image.Image | None:
        """A small picture of an input on which to draw answers, if it has one."""
        return None

    def excerpt(self, value: Array) -> str:
        """An input in a few lines of text, if it can be shown so."""
        return ""


def list_moves(moves: Sequence[Move], changed: int) -> list[Exhibit]:
    """A few of the `changed` values, each on a line."""
    lines = [[Span(what), Span(f": {old} → "), Span(new, "strong")] for what, old, new in moves]
    if changed > len(moves):
        lines.append([Span(f"and {changed - len(moves):,} more", "quiet")])
    return [Passage(lines)] if moves else []
