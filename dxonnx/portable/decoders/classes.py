"""A classifier's output as scores on the logit scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from dxonnx.portable.arrays import Array, Json
from dxonnx.portable.decoders.columns import ColumnDecoder

Kind = Literal["logits", "probabilities", "log_probabilities", "sigmoid", "label"]
Reading = Literal["plain", "negated", "pairs"]

FLOOR = 1e-38  # what a probability of 0 counts as; about the smallest normal float32
_MOST_LEAD, _LEAST_LEAD = 0.1, 1e-6  # of a label over the scores that it overrules


@dataclass(frozen=True)
class Classes(ColumnDecoder):
    """By the `kind` of the output:

    - `logits` and `log_probabilities` are taken as they are.
    - `probabilities` become `log(p)`.
    - `sigmoid` is an independent probability per column, and becomes `log(p) - log(1 - p)`.
    - `label` names a class. It scores 0, and every other class `log(FLOOR)`.

    A single column `z` becomes the two scores `(0, z)`. With the reading `negated` the lowest
    column wins. With `pairs` there is a column for each pair of classes, as in a one-against-one
    SVM, and a class scores what it gets against its strongest rival.
    """

    answer, role = "classes", "scores"
    floor = FLOOR

    kind: Kind
    reading: Reading = "plain"
    label_output: str | None = None  # an output beside the scores, which decides the class
    choices: tuple[int | str, ...] = ()  # its value for each class, then any that have no score

    @property
    def outputs(self) -> list[str]:
        return [self.output] if self.label_output is None else [self.output, self.label_output]

    @property
    def exact(self) -> int:
        return int(self.label_output is not None)

    @property
    def summary(self) -> str:
        return f"{self.width} classes"

    @property
    def numbers(self) -> int:
        return 1 if self.kind == "label" else self.columns

    @property
    def is_binary(self) -> bool:
        return self.columns == 1

    @property
    def scored(self) -> int:
        """The number of classes that have a score."""
        if self.reading == "pairs":
            return round((1 + (1 + 8 * self.columns) ** 0.5) / 2)
        return self.columns + self.is_binary

    @property
    def classes(self) -> int:
        return max(self.scored, len(self.choices))

    @cached_property
    def contests(self) -> tuple[Array, Array]:
        """For each class of `pairs`: the columns that it takes part in, and its sign in each."""
        first, second = np.triu_indices(self.scored, 1)
        own = np.arange(self.scored)[:, None]
        columns = np.nonzero((first == own) | (second == own))[1].reshape(self.scored, -1)
        return columns, np.where(first[columns] == own, 1, -1)

    def read(self, output: Any) -> Array:
        """A label becomes the position of its class."""
        return _positions(output, self.labels) if self.kind == "label" else super().read(output)

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        """The position of a deciding label follows the scores."""
        rows = super().rows(outputs, runs)
        if self.label_output is None:
            return rows
        return np.column_stack([rows, _positions(outputs[1], self.choices)])

    def by_class(self, raw: Array, decisions: Array) -> Array:
        scores = self.on_logit_scale(raw)
        if self.is_binary:
            scores = np.concatenate([np.zeros_like(scores), scores], axis=1)
        if self.reading == "negated":
            scores = -scores
        elif self.reading == "pairs":
            columns, signs = self.contests
            scores = (scores[:, columns] * signs).min(2)
        if unscored := self.classes - self.scored:
            lowest = scores.max(1, keepdims=True) + np.log(FLOOR)
            scores = np.concatenate([scores, lowest.repeat(unscored, axis=1)], axis=1)
        return scores if self.label_output is None else _led_by(decisions[:, 0].astype(int), scores)

    def to_json(self) -> Json:
        return super().to_json() | {"floor": FLOOR}

    def on_logit_scale(self, raw: Any, xp: Any = np) -> Any:
        """`xp` is NumPy or torch. A label has no gradient, so torch never gets one."""
        if self.kind == "label":
            return np.where(raw == np.arange(self.columns), 0, np.log(FLOOR))
        if self.kind == "probabilities":
            return floored_log(raw, xp)
        if self.kind == "sigmoid":
            return logit_of(raw, xp)
        if self.kind == "log_probabilities" and self.is_binary:
            return logit_of_log(raw, xp)
        return raw


def floored_log(probabilities: Any, xp: Any = np) -> Any:
    return xp.log(probabilities.clip(min=FLOOR))


def logit_of(probabilities: Any, xp: Any = np) -> Any:
    return floored_log(probabilities, xp) - floored_log(1 - probabilities, xp)


def logit_of_log(logarithms: Any, xp: Any = np) -> Any:
    return logarithms - floored_log(-xp.expm1(logarithms.clip(max=0)), xp)


def _led_by(chosen: Array, scores: Array) -> Array:
    """Puts each label's class first. It leads narrowly, since the scores do not back it."""
    rows = np.flatnonzero(scores.argmax(1) != chosen)
    best, chosen = scores[rows].max(1), chosen[rows]
    lead = np.minimum(best - scores[rows, chosen], _MOST_LEAD)
    scores[rows, chosen] = best + np.maximum(lead, _LEAST_LEAD * (1 + abs(best)))
    return scores


def _positions(output: Array, labels: Sequence[int | str]) -> Array:
    positions = {label: position for position, label in enumerate(labels)}
    return np.array([positions.get(label, np.nan) for label in output.ravel().tolist()])
