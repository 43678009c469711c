"""What every kind of answer offers. This base class suits any oracle."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import ClassVar, Generic, NamedTuple, TypeVar, cast

import numpy as np

from dxonnx.core.config import Rule
from dxonnx.core.config.toml_text import assignments, comment
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Answers, Array, Json, Label, is_broken
from dxonnx.portable.oracles.base import Oracle

OracleT = TypeVar("OracleT", bound=Oracle)

WORKS = 0.5  # the score from which a convention works, unless its measure has another


@dataclass(frozen=True)
class Measure:
    """How well one model's predictions match the labels, or another model's. 1 is perfect."""

    name: str
    score: Callable[[Array, Array], float]
    tie: float  # scores closer than this tell nothing, however many seeds there are
    labelled: bool = False
    is_share: bool = True  # whether it is shown as a percentage
    works: float = WORKS  # a lower score is no evidence for a convention

    def show(self, score: float) -> str:
        return f"{max(score, 0):.1%}" if self.is_share else f"{max(score, -9.99):.2f}"


class Symptom(NamedTuple):
    """What is odd about one model's answers on the seeds."""

    text: str  # to follow its name
    is_grave: bool  # whether it deserves a warning even with no fix in sight


class AnswerSetup(Generic[OracleT]):
    """Scores preprocessing conventions by one head's answers, and words the head's oracle.

    Every batch of answers is one model's. `predictions` are in any form that the measures take.
    """

    slack: ClassVar[float] = 0.3  # a convention this far behind on a few seeds is not tried on all
    checks_health: ClassVar[bool] = False  # whether it has any `symptoms`

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble, self.oracle = ensemble, cast(OracleT, ensemble.oracle)
        self.width = ensemble.heads[0].decoder.width

    # Choosing the oracle.

    @classmethod
    def reconcile(cls, models: Sequence[Model], heads: Sequence[str]) -> list[tuple[Json, str]]:
        """Per model, keys without which these heads cannot be compared, and a sentence on why."""
        return [({}, "")] * len(models)

    def better_rule(self, sample: Array, labelled: Seeds | None) -> Rule | None:
        """Another oracle, where the seeds or this head's labels show more than the graph did."""
        return None

    def oracle_keys(self, predictions: Sequence[Array]) -> Json:
        """The oracle's keys that follow from what each model says of the seeds."""
        return {}

    def oracle_lines(self, keys: Json, reason: str | None) -> list[str]:
        """The oracle's table in the config. `reason` follows the word "because"."""
        defaults = {k: v for k, v in asdict(self.oracle).items() if k not in keys and v is not None}
        return [
            *comment(f"Chosen because {reason}." if reason else ""),
            *assignments({"kind": self.ensemble.rule.kind} | keys),
            *(f"# {line}" for line in assignments(defaults)),
        ]

    def oracle_note(self, keys: Json) -> str:
        """What the user should check about the oracle, if anything."""
        return ""

    # Scoring conventions.

    def kept(self, answers: Answers) -> Answers:
        """As much of some answers as it takes to score them."""
        return answers

    def predictions(self, answers: Answers) -> Array:
        return answers

    def truths(self, labels: Sequence[Label]) -> Array:
        return np.fromiter(labels, object, len(labels))

    def by_labels(self) -> Measure:
        def accuracy(answers: Answers, labels: Array) -> float:
            pairs = zip(self.oracle.predictions(answers).tolist(), labels, strict=True)
            right = np.array([self.oracle.correct(*pair) for pair in pairs])
            return float(np.mean(right & ~is_broken(answers)))

        return Measure("accuracy", accuracy, 0.004, labelled=True)

    def by_agreement(self) -> list[Measure]:
        """The first is used, unless no model gets anywhere by it."""
        return [Measure("likeness beyond chance", self._likeness, 0.02)]

    def consensus(self, predictions: Sequence[Array]) -> Array:
        """A guess at the truth from each model's predictions under each convention, in order."""
        return predictions[0]

    def loss(self, answers: Answers, truths: Sequence[Array]) -> float:
        """Decides between conventions whose scores tie."""
        return 0.0

    def resemblance(self, first: Answers, second: Answers) -> float:
        """Above 0.95 for copies of one network, and seldom for others."""
        return self._likeness(first, second)

    def doubt(self, measure: Measure, predictions: Array, labels: Array | None) -> str | None:
        """Why a good score on these seeds proves nothing, if that is so."""
        return None

    def _likeness(self, first: Answers, second: Answers) -> float:
        """The share of the drift between answers on different seeds that is gone on the same seed.

        Models that give one answer to everything do not drift apart, but score 0.
        """
        sound = ~(is_broken(first) | is_broken(second))
        first, second = first[sound], second[sound]
        if len(first) < 2:
            return 0.0
        own, by_chance = (self.oracle.drift(first, np.roll(second, by)).mean() for by in (0, 1))
        return float(sound.mean() * (1 - own / by_chance)) if by_chance > 1e-9 else 0.0

    # Checking health. Here `labels` has an entry for every seed.

    def symptoms(
        self, predictions: Sequence[Array], labels: Sequence[Label | None] | None
    ) -> list[Symptom | None]:
        return [None] * len(predictions)

    def other_causes(
        self, predictions: Sequence[Array], labels: Sequence[Label | None] | None
    ) -> list[str | None]:
        """Per model, a sentence on a likely mistake that is not one of preprocessing."""
        return [None] * len(predictions)
