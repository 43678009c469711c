"""A generator's answer is its distribution over the next token."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array, pack
from dxonnx.portable.decoders.base import OutputDecoder

_LEAST = -1e4  # stands for the log-probability of a token that a model rules out


@dataclass(frozen=True)
class TokenScores(OutputDecoder):
    answer = "tokens"

    size: int  # of the vocabulary

    @property
    def dtype(self) -> np.dtype[np.void]:
        return np.dtype([("scores", np.float32, (self.size,))])

    @property
    def summary(self) -> str:
        return f"a vocabulary of {self.size:,} tokens"

    @property
    def description(self) -> str:
        return f"the next token, of {self.size:,}"

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        return np.asarray(outputs[0], np.float32).reshape(-1, self.size)

    def decode(self, rows: Array) -> Answers:
        return pack(scores=log_probabilities(rows))


def log_probabilities(logits: Array) -> Array:
    """Along the last axis. A row with NaN or with positive infinity becomes NaN throughout."""
    with np.errstate(invalid="ignore"):
        shifted = np.subtract(logits, logits.max(axis=-1, keepdims=True), dtype=np.float32)
        np.maximum(shifted, _LEAST, out=shifted)
        shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return np.asarray(shifted)
