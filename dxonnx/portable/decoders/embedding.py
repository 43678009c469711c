"""A vector per input, of which only the direction matters."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.columns import ColumnDecoder


@dataclass(frozen=True)
class Embedding(ColumnDecoder):
    """Without `pooling`, all the numbers of an output make up the vector."""

    answer = role = "embedding"

    pooling: Literal["", "mean", "cls"] = ""  # of an output that has a vector for each token

    @property
    def summary(self) -> str:
        return f"an embedding of {self.width} numbers"

    def read(self, output: Any) -> Array:
        """The encoder has set the vectors of padding to zero, which is how they are told."""
        if not self.pooling:
            return super().read(output)
        if np.ndim(output) < 2 or output.shape[-1] != self.columns:
            raise ValueError("not a vector per token")
        tokens = output.reshape(-1, *output.shape[-2:])
        is_token = (tokens != 0).any(axis=2)
        if self.pooling == "cls":
            return tokens[np.arange(len(tokens)), is_token.argmax(axis=1)]
        return tokens.sum(axis=1, dtype=np.float64) / is_token.sum(axis=1, keepdims=True).clip(1)
