"""A multi-label model's output as one logit per label."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dxonnx.model.decoders.classes import FLOOR, floored_log
from dxonnx.model.decoders.columns import ColumnDecoder
from dxonnx.types import Array

LabelKind = Literal["logits", "sigmoid", "log_probabilities", "flags"]


@dataclass(frozen=True)
class LabelScores(ColumnDecoder):
    """By the `kind` of the output:

    - `logits` are taken as they are.
    - `sigmoid` is a probability per label, and `log_probabilities` are their logarithms.
    - `flags` are 0 or 1, and count as probabilities that leave no doubt.

    A label into which `class_map` merges several is on where any of them is.
    """

    answer, role = "labels", "scores"
    floor = FLOOR

    kind: LabelKind

    @property
    def summary(self) -> str:
        return f"{self.width} labels"

    def by_class(self, raw: Array, decisions: Array) -> Array:
        if self.kind == "logits":
            return raw
        if self.kind == "log_probabilities":
            return raw - floored_log(-np.expm1(np.minimum(raw, 0)))
        return floored_log(raw) - floored_log(1 - raw)
