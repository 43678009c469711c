"""What retraining and tracing do with each kind of answer that has a label."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from dxonnx.config import did_you_mean
from dxonnx.errors import ConfigError
from dxonnx.model.decoders import Decoder
from dxonnx.model.decoders.classes import Classes
from dxonnx.oracles import Oracle
from dxonnx.oracles.argmax import Argmax, softmax
from dxonnx.oracles.distance import Distance
from dxonnx.types import Array, Label, for_type, pack

if TYPE_CHECKING:
    from torch import Tensor

OracleT = TypeVar("OracleT", bound=Oracle)
Block = tuple[Array, Array, Array | bool]  # samples, findings, and which of their pairs count


class Target(ABC, Generic[OracleT]):
    """`scores` are one model's answers in the `role`, with a row per input."""

    role: ClassVar[str]
    label_type: ClassVar[type[int] | type[float]]
    groups: ClassVar[bool] = False  # whether samples and findings fall into groups by label

    def __init__(self, oracle: OracleT, class_names: Sequence[str] = ()) -> None:
        self.oracle, self.class_names = oracle, class_names

    def label(self, stored: float) -> Label | None:
        """One of `Data.labels`, as records hold it."""
        return None if np.isnan(stored) else self.label_type(stored)

    @abstractmethod
    def vote(self, predictions: Array) -> Array | None:
        """What most of the models say, unless that is a tie."""

    def obstacle(self, width: int) -> str | None:
        """Why models of this width cannot be trained, to follow the words "its models"."""
        return None

    def fits(self, labels: Array, width: int) -> bool:
        return labels.ndim == 1

    @abstractmethod
    def loss(self, scores: "Tensor", labels: "Tensor") -> "Tensor":
        """The sum over a batch."""

    @abstractmethod
    def centred(self, scores: Array) -> Array:
        """Scores less the shift that does not matter when their spread is measured."""

    def shown(self, scores: Array) -> Array:
        """Scores in the unit in which their differences are reported."""
        return scores

    def gives_scores(self, decoder: Decoder) -> bool:
        """Whether onnxruntime's answers hold the scores that torch computes."""
        return True

    @abstractmethod
    def rejection(self, scores: Array, predictions: Array, labels: Array) -> Array:
        """How firmly each answer rejects its label."""

    @abstractmethod
    def siding(self, labels: Array, trusted: Array, suspect: Array) -> Iterator[Block]:
        """The pairs of a label and a finding's predictions in which it sides with the suspect."""

    @abstractmethod
    def class_of(self, wanted: str, width: int) -> int:
        """The class that the user means by a name or a number."""


class ClassTarget(Target[Argmax]):
    role, label_type, groups = "scores", int, True

    def vote(self, predictions: Array) -> Array | None:
        classes, votes = np.unique(predictions, return_counts=True)
        winners = classes[votes == votes.max()]
        return winners[0] if len(winners) == 1 else None

    def fits(self, labels: Array, width: int) -> bool:
        return super().fits(labels, width) and bool(np.isin(labels, range(width)).all())

    def loss(self, scores: "Tensor", labels: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(self.oracle.sign * scores, labels.long(), reduction="sum")

    def centred(self, scores: Array) -> Array:
        return scores - scores.mean(axis=1, keepdims=True)

    def shown(self, scores: Array) -> Array:
        return softmax(scores)

    def gives_scores(self, decoder: Decoder) -> bool:
        return isinstance(decoder, Classes) and decoder.kind != "label"

    def rejection(self, scores: Array, predictions: Array, labels: Array) -> Array:
        rows = np.arange(len(scores))
        return np.abs(scores[rows, predictions] - scores[rows, labels.astype(int)])

    def siding(self, labels: Array, trusted: Array, suspect: Array) -> Iterator[Block]:
        for label in np.intersect1d(labels, suspect):
            yield np.flatnonzero(labels == label), np.flatnonzero(suspect == label), True

    def class_of(self, wanted: str, width: int) -> int:
        for spellings in self.class_names, [str(number) for number in range(width)]:
            if wanted in spellings:
                return spellings.index(wanted)
        raise ConfigError(
            f"--classes: {wanted!r} is neither the name of a class nor a number from 0 to "
            f"{width - 1}.{did_you_mean(wanted, self.class_names)}"
        )


class ValueTarget(Target[Distance]):
    role, label_type = "values", float

    def vote(self, predictions: Array) -> Array | None:
        """Drops the model furthest from the median until the rest agree."""
        kept = predictions
        while self.oracle.judge(pack(values=kept.reshape(len(kept), -1))[:, None]).differ[0]:
            spread = np.abs(kept - np.median(kept, axis=0)).reshape(len(kept), -1).max(axis=1)
            kept = np.delete(kept, spread.argmax(), axis=0)
        return np.median(kept, axis=0) if 2 * len(kept) > len(predictions) else None

    def obstacle(self, width: int) -> str | None:
        several = f"predict {width} values each, and training labels can hold only one"
        return several if width > 1 else None

    def loss(self, scores: "Tensor", labels: "Tensor") -> "Tensor":
        from torch.nn.functional import mse_loss

        return mse_loss(scores, labels.to(scores.dtype).view_as(scores), reduction="sum")

    def centred(self, scores: Array) -> Array:
        return scores - scores.mean(axis=0, keepdims=True)

    def rejection(self, scores: Array, predictions: Array, labels: Array) -> Array:
        return np.abs(predictions - labels)

    def siding(self, labels: Array, trusted: Array, suspect: Array) -> Iterator[Block]:
        if len(rows := np.flatnonzero(~np.isnan(labels))):
            known = labels[rows, None]
            yield rows, np.arange(len(suspect)), np.abs(known - suspect) < np.abs(known - trusted)

    def class_of(self, wanted: str, width: int) -> int:
        raise ConfigError("--classes: the run's models predict values, which have no classes")


# By oracle, with its subclasses. Other kinds of answer are refused.
TARGETS: dict[type, type[Target[Any]]] = {
    Argmax: ClassTarget,
    Distance: ValueTarget,
}


def target_for(oracle: Oracle, class_names: Sequence[str] = ()) -> Target[Any]:
    return for_type(TARGETS, oracle)(oracle, class_names)
