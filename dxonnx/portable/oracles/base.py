"""What every oracle answers. An oracle only judges: the losses of a search are objectives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from dxonnx.portable.arrays import Answers, Array, is_broken

MARGIN = 0.001  # the default, in an oracle's `unit`
NOBODY = -1  # as a dissenter
CLOSE_CALL = 0.05  # of an answer's magnitude; batching has not been seen to move one further

Level = Literal["close", "clear", "confident"]
LEVELS: tuple[Level, ...] = ("close", "clear", "confident")


class Judgement(NamedTuple):
    """Both arrays have one entry per input."""

    differ: Array  # whether the answers conflict at all, even if only by rounding
    margin: Array  # the distance to the border between agreeing and differing, from either side

    @property
    def signed(self) -> Array:
        """The margin, negative where the answers agree."""
        return np.where(self.differ, self.margin, -self.margin)

    @property
    def widest(self) -> float:
        """The margin of the answers that are furthest apart. It is negative if they agree."""
        return float(np.fmax.reduce(self.signed, initial=-np.inf))

    def clears(self, min_margin: float) -> Array:
        """Whether the answers conflict by more than rounding. A broken answer never does."""
        return self.differ & (self.margin >= min_margin) & (self.margin > 0)


@dataclass(frozen=True)
class Oracle(ABC):
    """The rule by which answers disagree. Its dataclass fields are its keys under `[oracle]`.

    Answers have the shape `(participants, inputs)` unless a method says otherwise. Oracles use
    only NumPy, because reproduce.py runs a copy of them.
    """

    reads: ClassVar[str]  # the kind of answer that it judges, as in `Decoder.answer`
    drift_unit: ClassVar[str] = ""  # what `drift` measures
    uses_seeds: ClassVar[bool] = False  # whether `judge` reads its `on_seeds`
    has_accuracy: ClassVar[bool] = True  # whether a label makes a whole answer right or wrong
    least_drift: ClassVar[float] = 0.0  # that a second run on the same input would show again

    @abstractmethod
    def judge(self, answers: Answers, on_seeds: Answers | None = None) -> Judgement:
        """`on_seeds` holds the answers on each input's seed, unless the inputs are the seeds.

        The margin is NaN where an answer is broken.
        """

    @abstractmethod
    def drift(self, first: Answers, second: Answers) -> Array:
        """How far apart two batches of answers are, per input. It is 0 for equal ones."""

    @abstractmethod
    def predictions(self, answers: Answers) -> Array:
        """What each answer says, for the record: a number or a short list of numbers."""

    @property
    def fault(self) -> str | None:
        """What is wrong with the values of its keys, if anything is."""
        return None

    @property
    def unit(self) -> float:
        """A margin that matters. Every threshold on margins is a share of it."""
        return 1.0

    @property
    def usual_margin(self) -> float:
        """The margin that a finding must clear, unless the user gives one."""
        return MARGIN * self.unit

    @property
    def level_margins(self) -> tuple[float, float]:
        """The margins from which a split is `clear` and `confident`. In logits, 2.2 is 9 to 1."""
        return self.unit, 2.2 * self.unit

    def level(self, margin: float) -> Level:
        """How serious a split with this margin is."""
        return LEVELS[sum(bool(margin >= least) for least in self.level_margins)]

    def difference(self, excess: float) -> float | None:
        """How far apart answers are that have this margin, which is negative if they agree. A run
        shows the largest, so that users can choose a tolerance. `None` leaves that out."""
        return None

    def correct(self, prediction: Any, label: Any) -> Any:
        """Whether a prediction matches a true label."""
        return prediction == label

    def magnitude(self, answers: Answers) -> Array | float:
        """Per input, the size to which the rounding errors of its margin are proportional."""
        return self.unit

    def close_call(self, answers: Answers) -> Array:
        """Whether each seed differs, or is so near the border that batching could decide it."""
        differ, margin = self.judge(answers)
        return differ | ~(margin > CLOSE_CALL * self.magnitude(answers))

    def agree_in_part(self, on_seed: Answers) -> bool:
        """Whether answers that differ on one seed leave something else in it to search."""
        return self.uses_seeds

    def one_is_sure(self, answers: Answers, min_margin: float) -> Array:
        """Whether some participant holds its own answer by the margin, even if another does not."""
        return np.zeros(answers.shape[1], bool)

    def conflicts(self, answers: Answers, on_seeds: Answers | None = None) -> Array:
        """Which pairs of participants differ, as `(participants, participants, inputs)`."""
        found = np.zeros((len(answers), *answers.shape), bool)
        for pair in map(list, combinations(range(len(answers)), 2)):
            judgement = self.judge(answers[pair], None if on_seeds is None else on_seeds[pair])
            found[pair, pair[::-1]] = judgement.differ
        return found

    def dissenters(self, answers: Answers, on_seeds: Answers | None = None) -> Array:
        """Per input, the one participant that is part of every conflict, or `NOBODY`."""
        against = self.conflicts(answers, on_seeds).sum(axis=1)
        in_all = (2 * against == against.sum(axis=0)) & (against > 0)
        return np.where(in_all.sum(axis=0) == 1, in_all.argmax(axis=0), NOBODY)

    def recall(self, prediction: Any, like: Answers) -> Answers:
        """One answer, of the same form as `like`, that gives a recorded prediction. It stands in
        for a model that is not at hand, in findings that keep no file of their answers."""
        raise NotImplementedError


@dataclass(frozen=True)
class Tolerant(Oracle):
    """Answers disagree where they are further apart than a tolerance."""

    tolerance: float

    @abstractmethod
    def overshoot(self, answers: Answers, on_seeds: Answers | None) -> Array:
        """Per input, by how much the answers that are furthest apart exceed the tolerance."""

    def judge(self, answers: Answers, on_seeds: Answers | None = None) -> Judgement:
        overshoot = self.overshoot(answers, on_seeds)
        return Judgement(overshoot > 0, np.abs(overshoot))

    @property
    def unit(self) -> float:
        return self.tolerance or 1.0


def for_each(answers: Answers, predict: Callable[[Any], Any]) -> Array:
    """For predictions that are lists or texts, which an array holds as objects."""
    found = np.empty(answers.shape, object)
    for at in np.ndindex(answers.shape):
        found[at] = predict(answers[at])
    return found


def for_each_pair(first: Answers, second: Answers, measure: Callable[[Any, Any], float]) -> Array:
    """For a drift that is measured one input at a time. It is NaN where an answer is broken."""
    drift = np.where(is_broken(first) | is_broken(second), np.nan, 0)
    for at in zip(*np.nonzero(drift == 0), strict=True):
        drift[at] = measure(first[at], second[at])
    return drift
