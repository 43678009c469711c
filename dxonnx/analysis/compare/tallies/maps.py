"""Masks add the overlap of each class over all the seeds, and pictures their PSNR."""

from collections.abc import Sequence

import numpy as np

from dxonnx.analysis.compare.tallies.base import Tally
from dxonnx.model import Ensemble
from dxonnx.oracles.masks import LEAST_UNION, MaskOverlap
from dxonnx.oracles.psnr import EQUAL, decibels
from dxonnx.presenters.maps import MaskPresenter
from dxonnx.run_folder.comparison import Figure
from dxonnx.types import Answers, Array, Label, is_broken


class MaskTally(Tally):
    drift_unit = "1 - IoU of the class that overlaps least"

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        self._shared, self._either = np.zeros((2, ensemble.heads[0].decoder.width))
        self._name = MaskPresenter(MaskOverlap(), ensemble.class_names).name

    def add(self, reference: Answers, candidate: Answers, labels: Sequence[Label | None]) -> None:
        sound = ~(is_broken(reference) | is_broken(candidate))
        first, second = ((each["masks"] > 0)[sound] for each in (reference, candidate))
        self._shared += (first & second).sum(axis=(0, 2, 3))
        self._either += (first | second).sum(axis=(0, 2, 3))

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


class PictureTally(Tally):
    drift_unit = "root mean square difference, where white is 1"

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble)
        self._sum, self._count = 0.0, 0

    def add(self, reference: Answers, candidate: Answers, labels: Sequence[Label | None]) -> None:
        drift = self.ensemble.oracle.drift(reference, candidate)
        self._sum += float(np.nansum(drift**2))
        self._count += int(np.count_nonzero(~np.isnan(drift)))

    def figures(self) -> list[Figure]:
        if not self._count or (psnr := decibels((self._sum / self._count) ** 0.5)) >= EQUAL:
            return []
        return [
            Figure(name="PSNR against the reference", text=f"{psnr:.1f} dB over all the seeds.")
        ]
