"""Models that score each frame disagree when a frame is on in one and off in another."""

from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.base import for_each
from dxonnx.portable.oracles.labels import MultiLabel, sigmoid

_SHOWN_STRETCHES = 8


class Frames(MultiLabel):
    """Each frame is judged as a label is, or each of its scores where it has several."""

    reads = "frames"
    drift_unit = "mean difference between the probabilities of a frame"
    has_accuracy = False

    def drift(self, first: Answers, second: Answers) -> Array:
        """The mean over the frames of the largest difference between two probabilities."""
        gaps = np.abs(sigmoid(first["scores"]) - sigmoid(second["scores"]))
        columns = int(first["shape"][..., 1].max(initial=1))
        by_frame = gaps.reshape(*first.shape, gaps.shape[-1] // columns, columns).max(axis=-1)
        frames = np.maximum(first["shape"][..., 0], second["shape"][..., 0])
        return by_frame.sum(axis=-1) / np.maximum(frames, 1)

    def predictions(self, answers: Answers) -> Array:
        return for_each(answers, self._stretches)

    def _stretches(self, answer: Any) -> str:
        """Those of frames that are on, in words."""
        on, columns, stretches = self.leads(answer) > 0, int(answer["shape"][1]), []
        for column, flags in enumerate(on.reshape(-1, columns).T):
            ends = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
            of = f" (score {column})" if columns > 1 else ""
            stretches += [f"{a}-{b - 1}{of}" if b - a > 1 else f"{a}{of}" for a, b in ends]
        if len(stretches) > _SHOWN_STRETCHES:
            stretches[_SHOWN_STRETCHES:] = [f"and more, {on.sum()} in all"]
        return f"on in {', '.join(stretches)}" if stretches else "off throughout"
