"""How a regressor is retrained, and its training labels are traced."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from dxonnx.core.errors import ConfigError
from dxonnx.kinds.base.target import Block, Target
from dxonnx.portable.arrays import Array, pack
from dxonnx.portable.oracles.distance import Distance

if TYPE_CHECKING:
    from torch import Tensor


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
