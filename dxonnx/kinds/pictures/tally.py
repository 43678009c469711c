"""What a comparison of pictures adds: their PSNR over all the seeds."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from dxonnx.core.records.comparison import Cause, Figure
from dxonnx.kinds.base.tally import Tally
from dxonnx.kinds.masks.tally import FEWEST_SEEDS
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Answers, Label, is_broken
from dxonnx.portable.decoders.picture import Picture
from dxonnx.portable.oracles.masks import STRAY_CELLS
from dxonnx.portable.oracles.psnr import EQUAL, PeakSignalToNoise, decibels

_GROSS = 0.25  # of the range from black to white; rounding moves no pixel this far
_PATTERN = 0.01  # the root mean square from which a fixed pattern shows: 2.5 grey levels


class PictureTally(Tally):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        self._sum, self._count, self._torn = 0.0, 0, 0
        self._errors: Any = np.float32(0)  # summed over the seeds, for each pixel

    def add(self, reference: Answers, candidate: Answers, labels: Sequence[Label | None]) -> None:
        for row in np.flatnonzero(~(is_broken(reference) | is_broken(candidate))):
            errors = candidate[row]["picture"] - reference[row]["picture"]
            self._errors += errors
            squares = np.square(errors, out=errors)
            total, gross = float(squares.sum()), squares[squares > _GROSS**2]
            self._sum += total / squares.size
            self._count += 1
            self._torn += bool(len(gross) > STRAY_CELLS and 2 * gross.sum() > total)

    def figures(self) -> list[Figure]:
        if (psnr := self._psnr) >= EQUAL:
            return []
        return [
            Figure(name="PSNR against the reference", text=f"{psnr:.1f} dB over all the seeds.")
        ]

    def faults(self, reference: Head, candidate: Head) -> list[Cause]:
        is_far = self._psnr < cast(PeakSignalToNoise, self.ensemble.oracle).tolerance
        for head in (candidate, reference):
            if is_far and (text := cast(Picture, head.decoder).oddity):
                return [Cause(kind="picture range", text=text, of_reference=head is reference)]
        if self._torn >= FEWEST_SEEDS and not is_far:
            text = (
                f"On {self._torn:,} of {self._count:,} seeds, a few pixels are off by over a "
                "quarter of the way from black to white, while the rest of the picture agrees."
            )
            return [Cause(kind="picture detail", text=text)]
        # Rounded weights ahead of a pixel shuffle always leave some pattern, which may stay
        # within the tolerance.
        is_rounded = any(h.model.network.precision == "quantised" for h in (reference, candidate))
        if self._count >= FEWEST_SEEDS and (is_far or not is_rounded):
            mean = self._errors / self._count
            pattern = float(np.std(mean, axis=(1, 2)).max())  # an even tint is none
            if pattern > _PATTERN and 2 * pattern**2 > self._sum / self._count:
                text = (
                    f"It lays one pattern of about {255 * pattern:.0f} grey levels over every "
                    "picture, such as a checkerboard."
                )
                return [Cause(kind="picture detail", text=text)]
        return []

    @property
    def _psnr(self) -> float:
        return float(decibels((self._sum / max(self._count, 1)) ** 0.5))
