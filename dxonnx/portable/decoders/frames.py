"""A score for each frame of a clip, as a voice detector gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dxonnx.portable.arrays import Answers, Array, pack
from dxonnx.portable.decoders.base import OutputDecoder
from dxonnx.portable.decoders.classes import logit_of, logit_of_log

_PAST_THE_END = -50.0  # a logit that is off under any threshold


@dataclass(frozen=True)
class FrameScores(OutputDecoder):
    """`scores` has a logit for each frame and column, frame after frame, and `shape` says how
    many of each the clip has."""

    answer = "frames"

    kind: Literal["logits", "probabilities", "log_probabilities"]
    axis: int  # of frames, counted from the end
    batch_axis: int | None  # the same
    frames: int  # the most
    columns: int
    hop: float  # samples of the clip per frame
    scale: float = 1.0
    zero_point: float = 0.0

    @property
    def dtype(self) -> np.dtype[np.void]:
        return np.dtype([("scores", "f4", (self.frames * self.columns,)), ("shape", "f4", (2,))])

    @property
    def exact(self) -> int:
        return 1

    @property
    def summary(self) -> str:
        return f"{self.columns} scores for each of up to {self.frames} frames"

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        scores = (np.asarray(outputs[0], np.float32) - self.zero_point) * self.scale
        if self.batch_axis is None:
            scores = np.moveaxis(scores, self.axis, 0)[None]
        else:
            scores = np.moveaxis(scores, (self.batch_axis, self.axis), (0, 1))
        count, frames = scores.shape[:2]
        rows = np.zeros((count, self.frames * self.columns + 1), np.float32)
        rows[:, :-1][:, : frames * self.columns] = scores.reshape(count, frames * self.columns)
        rows[:, -1] = frames
        return rows

    def decode(self, rows: Array) -> Answers:
        scores, frames = rows[:, :-1], rows[:, -1]
        if self.kind != "logits":
            scores = (logit_of if self.kind == "probabilities" else logit_of_log)(scores, np)
        is_heard = np.arange(scores.shape[1]) < frames[:, None] * self.columns
        scores = np.where(is_heard, scores, _PAST_THE_END)
        scores[~np.isfinite(rows).all(axis=1)] = np.nan
        shape = np.stack([frames, np.full(len(rows), self.columns)], axis=1)
        return pack(scores=scores.astype(np.float32), shape=shape.astype(np.float32))

    def moved(self, answers: Answers, motion: Array) -> Answers:
        answers = answers.copy()
        for scores, (count, _), delay in zip(
            answers["scores"], answers["shape"], motion[:, 1, 2] / self.hop, strict=True
        ):
            frames = np.arange(int(count))
            for column in scores.reshape(-1, self.columns)[: len(frames)].T if count else ():
                column[:] = np.interp(frames - delay, frames, column)
        return answers
