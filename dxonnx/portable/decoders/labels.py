"""A multi-label model's output as one logit per label."""

from dataclasses import dataclass
from typing import Literal

from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.classes import FLOOR, logit_of, logit_of_log
from dxonnx.portable.decoders.columns import ColumnDecoder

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
        return logit_of_log(raw) if self.kind == "log_probabilities" else logit_of(raw)
