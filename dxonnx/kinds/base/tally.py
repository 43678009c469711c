"""What a kind of answer can add to a comparison. The default adds nothing."""

from collections.abc import Sequence
from typing import ClassVar

from dxonnx.core.records.comparison import Cause, Figure
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Answers, Array, Label


class Tally:
    """Follows one pair of models through the unchanged seeds, a batch at a time.

    It keeps sums or a bounded sample, never all the answers. Any answer may be broken.
    """

    has_average_precision: ClassVar[bool] = False  # among its figures, where there are labels

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble

    def add(self, reference: Answers, candidate: Answers, labels: Sequence[Label | None]) -> None:
        """Take note of one batch."""

    def groups(self, reference: Answers, labels: Sequence[Label | None]) -> dict[str, Array]:
        """The name of each class in a batch, and which of the seeds belong to it."""
        return {}

    def nothing_to_compare(self) -> str | None:
        """A sentence, if all the answers so far were empty. Any two models would agree on those."""
        return None

    def figures(self) -> list[Figure]:
        return []

    def measures(self) -> dict[str, float]:
        """Finite numbers for scripts, by their names in the JSON. Shares run from 0 to 1."""
        return {}

    def faults(self, reference: Head, candidate: Head) -> list[Cause]:
        """Plain causes that a small drift can hide. They are asked for whatever the verdict."""
        return []

    def causes(self) -> list[Cause]:
        return []
