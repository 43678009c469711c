"""A CTC model's scores per frame as the text that they spell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array, pack
from dxonnx.portable.decoders.base import OutputDecoder

_SUREST = 80.0  # a lead in logits; a probability of 0 in float32 would make it infinite


@dataclass(frozen=True)
class Transcript(OutputDecoder):
    """Greedy decoding: each frame's best token, without repeats and blanks.

    `text` is its code points, and then zeros. `lead` is the least by which a frame's best token
    beats the next, among the frames where that would spell something else. `doubt` is the sum of
    those next tokens' odds, and so about how many characters are likely to be wrong.
    """

    answer = "transcript"

    tokens: tuple[str, ...]  # what each spells; a blank spells nothing
    axes: tuple[int, int]  # of frames and of tokens, counted from the end
    length: int  # the most characters
    is_probability: bool = False
    scale: float = 1.0  # of a quantised output

    @property
    def dtype(self) -> np.dtype[np.void]:
        return np.dtype([("lead", "f4"), ("doubt", "f4"), ("text", "f4", (self.length,))])

    @property
    def exact(self) -> int:
        return self.length

    @property
    def summary(self) -> str:
        return "transcripts"

    @property
    def description(self) -> str:
        return f"greedy CTC over {len(self.tokens):,} tokens"

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        scores = np.moveaxis(np.asarray(outputs[0], np.float32), self.axes, (-2, -1))
        if scores.shape[-1] != len(self.tokens) or not scores.size:
            raise ValueError("it has no score per token")
        logits = np.log(np.maximum(scores, 1e-35)) if self.is_probability else scores * self.scale
        return np.stack([self.read(each)[0] for each in logits.reshape(-1, *logits.shape[-2:])])

    def read(self, logits: Array) -> tuple[Array, tuple[int, int, int]]:
        """One clip's row, and the frame, the best token and the next that make its `lead`."""
        row, frames = np.zeros(2 + self.length, np.float32), np.arange(len(logits))
        best, rest = logits.argmax(axis=1), logits.copy()
        if not np.isfinite(logits[frames, best]).all():
            return row + np.nan, (0, 0, 0)
        rest[frames, best] = -np.inf
        second, path = rest.argmax(axis=1), best.tolist()
        leads = np.minimum(logits[frames, best] - rest[frames, second], _SUREST)
        for at, other in enumerate(second.tolist()):
            before, after = path[max(at - 1, 0) : at], path[at + 1 : at + 2]
            if self._spelt([*before, other, *after]) == self._spelt([*before, path[at], *after]):
                leads[at] = _SUREST
        text, weakest = " ".join(self._spelt(path).split())[: self.length], int(leads.argmin())
        row[:2] = leads[weakest], (1 / (1 + np.exp(leads))).sum()
        row[2 : 2 + len(text)] = list(map(ord, text))
        return row, (weakest, path[weakest], int(second[weakest]))

    def decode(self, rows: Array) -> Answers:
        rows = rows.astype(np.float32)
        return pack(lead=rows[:, 0], doubt=rows[:, 1], text=np.nan_to_num(rows[:, 2:]))

    def _spelt(self, path: list[int]) -> str:
        pairs = zip([-1, *path], path, strict=False)
        return "".join(self.tokens[token] for last, token in pairs if token != last)
