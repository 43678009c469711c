"""A multi-label model's output as one logit per label."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.classes import logit_of, logit_of_log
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

    kind: LabelKind

    @property
    def summary(self) -> str:
        return f"{self.width} labels"

    def by_class(self, raw: Array, decisions: Array) -> Array:
        return self.on_logit_scale(raw)

    def on_logit_scale(self, raw: Any, xp: Any = np) -> Any:
        """`xp` is NumPy or torch."""
        if self.kind == "logits":
            return raw
        return logit_of_log(raw, xp) if self.kind == "log_probabilities" else logit_of(raw, xp)
