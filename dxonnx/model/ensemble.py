"""One head of each model, and the rule by which they disagree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dxonnx.core.config import Rule
from dxonnx.core.errors import ConfigError
from dxonnx.model.head import Head
from dxonnx.model.model import Model
from dxonnx.model.participant import OwnAnswer, Participant
from dxonnx.portable.arrays import Answers, Array, stack
from dxonnx.portable.oracles.base import Oracle


@dataclass(frozen=True)
class Ensemble:
    """An audit has one of these, or one for each head where its models have several."""

    heads: Sequence[Head]  # one per model
    rule: Rule
    oracle: Oracle  # as the rule describes it
    min_margin: float
    class_names: Sequence[str] = ()
    name: str | None = None  # only where there are several
    reason: str | None = None  # why the graph suggests this rule, unless the user chose it
    is_guess: bool = False  # the graph would look the same if the output were of another kind

    @cached_property
    def participants(self) -> Sequence[Participant]:
        return self.heads if len(self.heads) > 1 else [self.heads[0], OwnAnswer(self.heads[0])]

    @property
    def models(self) -> list[Model]:
        return [head.model for head in self.heads]

    @property
    def is_complete(self) -> bool:
        """Whether every model takes part. In a comparison, one that is read otherwise does not."""
        return not any(head.is_absent for head in self.heads)

    @property
    def uses_seeds(self) -> bool:
        """Whether the judgement of an input depends on the answers on its seed."""
        return len(self.heads) == 1 or self.oracle.uses_seeds

    def verdict(self, inputs: Array, on_seeds: Answers | None = None) -> Answers:
        """From the untouched files, one input at a time."""
        if len(self.heads) == 1 and on_seeds is None:  # it stands against that very answer
            return stack([self.heads[0].verdict(inputs)] * 2)
        return stack([each.verdict(inputs, on_seeds) for each in self.participants])

    def answers(self, inputs: Array, on_seeds: Answers | None = None) -> Answers:
        """The same up to rounding, but faster."""
        return stack([each.answers(inputs, on_seeds) for each in self.participants])

    def disagree(self, answers: Answers, on_seeds: Answers | None = None) -> Array:
        return self.oracle.judge(answers, on_seeds).clears(self.min_margin)

    def moved(self, on_seeds: Answers, motion: Array | None) -> Answers:
        """The answers on some seeds, in the coordinates of inputs that were moved from them."""
        if motion is None:
            return on_seeds
        return stack([self.heads[0].decoder.moved(own, motion) for own in on_seeds])

    def position(self, wanted: str | None, flag: str = "--target-model") -> int | None:
        """The model that a flag names."""
        return position_of(self.models, wanted, flag)


def position_of(models: Sequence[Model], wanted: str | None, flag: str) -> int | None:
    if wanted is None:
        return None
    for at, model in enumerate(models):
        if wanted in (model.name, model.file.path.name, str(model.file.path)):
            return at
    names = ", ".join(model.name for model in models)
    raise ConfigError(f"{flag} {wanted!r} is not one of {names}")
