"""How a classifier is retrained, and its training labels are traced."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from dxonnx.core.config import did_you_mean
from dxonnx.core.errors import ConfigError
from dxonnx.kinds.base.target import Block, Target
from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.decoders.classes import Classes
from dxonnx.portable.oracles.argmax import Argmax, softmax

if TYPE_CHECKING:
    from torch import Tensor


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
