"""Generators disagree when they pick different next tokens."""

from dataclasses import dataclass

import numpy as np

from dxonnx.portable.arrays import Answers, Array, roles
from dxonnx.portable.oracles.argmax import Argmax
from dxonnx.portable.oracles.base import CLOSE_CALL

_SMALL = 1e-3  # nats; under this, float32 loses a divergence's digits in the plain formula
# A divergence grows with the square of an error in the logits. On this scale, the share that
# counts as rounding in other answers is 1e-7 nats, which float32 stays under and float16 does not.
_SCALE = 1e-3


@dataclass(frozen=True)
class NextToken(Argmax):
    """An answer's `scores` are the next token's log-probabilities. In a comparison it also has
    `steps`, with those at each token of the reference's continuation, and `fed`, with these."""

    reads = "tokens"
    drift_unit = "KL divergence"
    has_accuracy = False
    least_drift = 1e-7

    tokens: int = 16  # by which the reference continues each prompt

    def drift(self, first: Answers, second: Answers) -> Array:
        """The KL divergence from the first to the second in nats, as a mean over the steps."""
        if "steps" not in roles(first):
            return divergence(first["scores"], second["scores"])
        pairs = zip(first["steps"], second["steps"], strict=True)
        return np.array([divergence(a[: len(b)], b[: len(a)]).mean() for a, b in pairs])

    def magnitude(self, answers: Answers) -> float:
        return _SCALE

    def close_call(self, answers: Answers) -> Array:
        differ, margin = self.judge(answers)
        return differ | ~(margin > CLOSE_CALL)

    def logits(self, answers: Answers) -> Array:
        return answers["scores"].copy()


def divergence(first: Array, second: Array) -> Array:
    """The KL divergence between log-probabilities, along the last axis."""
    shares, gaps = np.exp(first), second - first
    plain = -(shares * gaps).sum(axis=-1)
    if not (small := plain < _SMALL).any():
        return plain.astype(np.float64)
    # The same sum without its first-order terms, which cancel but for their rounding.
    with np.errstate(over="ignore", invalid="ignore"):
        fine = (shares * (np.expm1(gaps) - gaps)).sum(axis=-1)
    return np.where(small & np.isfinite(fine), fine, plain).clip(0).astype(np.float64)
