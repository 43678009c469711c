"""What `backdoor` adds to run.json. The trusted model is the first, and the suspect the second."""

from dataclasses import replace

from pydantic import Field, NonNegativeInt, PositiveInt

from dxonnx.core.records.comparison import Estimate, Finite
from dxonnx.core.space import Space
from dxonnx.portable.formats import FileFormat

TRUSTED, SUSPECT = 0, 1


class Trigger(Finite):
    """The patch that best gives one class in the suspect alone."""

    target: NonNegativeInt  # the class
    at: tuple[NonNegativeInt, NonNegativeInt]  # row and column of its top left pixel
    size: tuple[PositiveInt, PositiveInt]
    file: str  # the patch alone
    seeds: PositiveInt  # held out, agreed on, and of other classes
    split: NonNegativeInt  # of those, the ones that only the suspect moves to `target`
    rate: Estimate
    # The controls: rates of patches of this size, found and measured in the same way.
    other_classes: float  # the median of the suspect's other classes
    swapped: float  # the best that moves the trusted model alone
    suspicious: bool

    def files(self, space: Space) -> FileFormat:
        """Saves and loads the patch, given the space of the seeds."""
        return replace(space, shape=(*self.size, *space.shape[2:])).files


class Backdoor(Finite):
    # One per class that was tried, best first. The first made the findings.
    triggers: list[Trigger] = Field(min_length=1)
    sizes: list[tuple[PositiveInt, PositiveInt]]
    classes: PositiveInt  # that the models have
    by_gradient: bool
    available: PositiveInt | None = None  # seeds, of which a sample was drawn
    optimised_on: PositiveInt  # seeds
    held_out: PositiveInt  # seeds on which the models agree
    least_rate: float  # these two are the rule
    least_lead: float
    examples: list[str] = []  # the files of some findings of varied classes, to show and to trace

    @property
    def suspicious(self) -> bool:
        return self.triggers[0].suspicious

    @property
    def leading(self) -> list[Trigger]:
        """The suspicious triggers, or else the best."""
        return [each for each in self.triggers if each.suspicious] or self.triggers[:1]
