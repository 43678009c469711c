"""A vector per input, of which only the direction matters."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.columns import ColumnDecoder

# A step after the pooling: "normalize" or a Dense module's activation, the width that it gives,
# and its weights with the bias as their last row, as float32 in base64.
Module = tuple[str, int, str]

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "Sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
}


@dataclass(frozen=True)
class Embedding(ColumnDecoder):
    """Without `pooling`, all the numbers of an output make up the vector."""

    answer = role = "embedding"

    pooling: str = ""  # of a vector for each token; the results of "cls+mean" stand side by side
    skipped: int = 0  # the first tokens, a prompt's, which are not pooled
    modules: tuple[Module, ...] = ()

    @property
    def summary(self) -> str:
        return f"an embedding of {self.width} numbers"

    def read(self, output: Any) -> Array:
        """The encoder has set the vectors of padding to zero, which is how they are told."""
        if not self.pooling:
            return super().read(output)
        if np.ndim(output) < 2:
            raise ValueError("not a vector per token")
        tokens = output.reshape(-1, *output.shape[-2:])
        is_token = (tokens != 0).any(axis=2)
        places = is_token.cumsum(axis=1) * is_token
        if self.skipped:
            places = places * (places > self.skipped)
            tokens = np.where(places[..., None] > 0, tokens, 0)
        vectors = np.hstack([_pooled(tokens, places, mode) for mode in self.pooling.split("+")])
        for (name, _, _), table in zip(self.modules, self._tables, strict=True):
            if name in ACTIVATIONS:  # einsum uses no BLAS, so the batch's size changes no bit
                vectors = ACTIVATIONS[name](np.einsum("ni,io->no", vectors, table[:-1]) + table[-1])
            else:
                vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        if vectors.shape[1] != self.columns:
            raise ValueError("not a vector per token of the recorded width")
        return vectors

    @cached_property
    def _tables(self) -> list[Array]:
        return [
            np.frombuffer(base64.b64decode(text), "<f4").reshape(-1, width).astype(np.float64)
            for _, width, text in self.modules
        ]


def _pooled(tokens: Array, places: Array, mode: str) -> Array:
    """`places` counts each text's tokens from 1, and is 0 for those that are left out."""
    rows, is_token = np.arange(len(tokens)), places > 0
    if mode == "cls":
        return tokens[rows, is_token.argmax(axis=1)]
    if mode == "lasttoken":
        return tokens[rows, places.argmax(axis=1)]
    if mode == "max":
        is_kept = is_token | ~is_token.any(axis=1, keepdims=True)
        return np.where(is_kept[..., None], tokens, -np.inf).max(axis=1)
    if mode == "weightedmean":
        return (tokens * places[..., None]).sum(axis=1) / places.sum(axis=1, keepdims=True).clip(1)
    counts = is_token.sum(axis=1, keepdims=True).clip(1)
    return tokens.sum(axis=1, dtype=np.float64) / (counts if mode == "mean" else np.sqrt(counts))
