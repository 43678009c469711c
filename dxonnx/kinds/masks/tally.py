"""Masks add the overlap of each class over all the seeds, and pictures their PSNR. Both look for
harm to fine detail, which a figure for the whole picture makes light of."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from dxonnx.core.intervals import wilson
from dxonnx.core.records.comparison import Cause, Figure
from dxonnx.kinds.base.tally import Tally
from dxonnx.kinds.masks.wording import MaskPresenter
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Answers, Array, Label, is_broken
from dxonnx.portable.decoders.masks import Masks
from dxonnx.portable.oracles.masks import LEAST_UNION, STRAY_CELLS, MaskOverlap, counts, planes

FEWEST_SEEDS = 5  # on which harm must show, lest it be one odd picture's
_SHOWN_CLASSES = 5


class MaskTally(Tally):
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
        is_abrupt = self._reversed_seeds >= FEWEST_SEEDS and 2 * self._reversed > disputed
        if is_abrupt and not causes and not kinds & {"label", "flags"}:
            text = (
                f"On {self._reversed_seeds:,} seeds it is sure of the opposite of what the "
                "reference is sure of in part of a mask, which rounding does not explain."
            )
            causes.append(Cause(kind="mask detail", text=text))
        return causes


def _is_most(harmed: int, seeds: int) -> bool:
    return harmed >= FEWEST_SEEDS and wilson(harmed / seeds, seeds).low > 0.5
