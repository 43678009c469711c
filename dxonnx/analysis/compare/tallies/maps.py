"""Masks add the overlap of each class over all the seeds, and pictures their PSNR. Both look for
harm to fine detail, which a figure for the whole picture makes light of."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from dxonnx.analysis.compare.tallies.base import Tally
from dxonnx.analysis.intervals import wilson
from dxonnx.model import Ensemble
from dxonnx.model.decoders.masks import Masks
from dxonnx.model.decoders.picture import Picture
from dxonnx.model.head import Head
from dxonnx.oracles.masks import LEAST_UNION, STRAY_CELLS, MaskOverlap, counts, planes
from dxonnx.oracles.psnr import EQUAL, PeakSignalToNoise, decibels
from dxonnx.presenters.maps import MaskPresenter
from dxonnx.run_folder.comparison import Cause, Figure
from dxonnx.types import Answers, Array, Label, is_broken

_FEWEST_SEEDS = 5  # on which harm must show, lest it be one odd picture's
_SHOWN_CLASSES = 5
_GROSS = 0.25  # of the range from black to white; rounding moves no pixel this far
_PATTERN = 0.01  # the root mean square from which a fixed pattern shows: 2.5 grey levels


class MaskTally(Tally):
    drift_unit = "1 - IoU of the class that overlaps least"

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        width = max(head.decoder.width for head in ensemble.heads)
        self._shared, self._either = np.zeros((2, width))
        # Per model and class: the seeds in which it is sure of some pixels, and those of them in
        # which the other model lacks most of those pixels.
        self._sure, self._lacked = np.zeros((2, 2, width), int)
        self._reversed = self._reversed_seeds = 0  # pixels on which the two are sure and opposed
        self._name = MaskPresenter(MaskOverlap(), ensemble.class_names).name

    def add(self, reference: Answers, candidate: Answers, labels: Sequence[Label | None]) -> None:
        for row in np.flatnonzero(~(is_broken(reference) | is_broken(candidate))):
            (on, _, sure), _ = planes(reference[row], candidate[row])
            self._shared += counts(on[0] & on[1])
            self._either += counts(on[0] | on[1])
            for at in (0, 1):
                own = counts(on[at] & sure[at])
                lacked = counts(on[at] & sure[at] & ~on[1 - at])
                self._sure[at] += own > STRAY_CELLS
                self._lacked[at] += (own > STRAY_CELLS) & (2 * lacked > own)
            opposed = counts((on[0] ^ on[1]) & sure[0] & sure[1])
            self._reversed += int(opposed.sum())
            self._reversed_seeds += bool(opposed.max() > STRAY_CELLS)

    def groups(self, reference: Answers, labels: Sequence[Label | None]) -> dict[str, Array]:
        """A seed belongs to each class that the reference finds in it."""
        present = (reference["masks"] > 0).mean(axis=(2, 3)) >= LEAST_UNION
        return {self._name(at): own for at, own in enumerate(present.T) if own.any()}

    def nothing_to_compare(self) -> str | None:
        return None if self._either.any() else "Neither model marks any pixel of any seed."

    def figures(self) -> list[Figure]:
        if not len(seen := np.flatnonzero(self._either)):
            return []
        overlaps = self._shared[seen] / self._either[seen]
        text = f"{overlaps.mean():.3f} over all the seeds"
        if len(seen) > 1:
            lowest = self._name(int(seen[overlaps.argmin()]))
            text += f", as the mean of {len(seen)} classes"
            text += f"; the lowest is {lowest}, at {overlaps.min():.3f}"
        return [Figure(name="IoU with the reference", text=f"{text}.")]

    def faults(self, reference: Head, candidate: Head) -> list[Cause]:
        causes = []
        for at, verb in enumerate(("loses", "invents")):
            found = [
                f"{self._name(label)} (on {lacked:,} of {sure:,} seeds)"
                for label, (lacked, sure) in enumerate(
                    zip(self._lacked[at].tolist(), self._sure[at].tolist(), strict=True)
                )
                if _is_most(lacked, sure)
            ]
            if found:
                text = f"It {verb} most of the pixels of {', '.join(found[:_SHOWN_CLASSES])}."
                causes.append(Cause(kind="mask classes", text=text))
        # Rounding, and another architecture, dispute the pixels of which a model is unsure. Bare
        # decisions do not show which those are.
        kinds = {cast(Masks, head.decoder).kind for head in (reference, candidate)}
        disputed = (self._either - self._shared).sum()
        is_abrupt = self._reversed_seeds >= _FEWEST_SEEDS and 2 * self._reversed > disputed
        if is_abrupt and not causes and not kinds & {"label", "flags"}:
            text = (
                f"On {self._reversed_seeds:,} seeds it is sure of the opposite of what the "
                "reference is sure of in part of a mask, which rounding does not explain."
            )
            causes.append(Cause(kind="mask detail", text=text))
        return causes


class PictureTally(Tally):
    drift_unit = "root mean square difference, where white is 1"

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
        if self._torn >= _FEWEST_SEEDS and not is_far:
            text = (
                f"On {self._torn:,} of {self._count:,} seeds, a few pixels are off by over a "
                "quarter of the way from black to white, while the rest of the picture agrees."
            )
            return [Cause(kind="picture detail", text=text)]
        # Rounded weights ahead of a pixel shuffle always leave some pattern, which may stay
        # within the tolerance.
        is_rounded = any(h.model.network.precision == "quantised" for h in (reference, candidate))
        if self._count >= _FEWEST_SEEDS and (is_far or not is_rounded):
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


def _is_most(harmed: int, seeds: int) -> bool:
    return harmed >= _FEWEST_SEEDS and wilson(harmed / seeds, seeds).low > 0.5
