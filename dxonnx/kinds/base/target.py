"""What retraining and tracing do with each kind of answer that has a label."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

import numpy as np

from dxonnx.portable.arrays import Array, Label
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.oracles.base import Oracle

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
