"""Score the conventions of image-to-image models, and choose their tolerance."""

import math
from collections.abc import Sequence

import numpy as np

from dxonnx.kinds.maps.setup import MapSetup
from dxonnx.portable.arrays import Answers, Array, Json, stack
from dxonnx.portable.oracles.grids import resized
from dxonnx.portable.oracles.psnr import PeakSignalToNoise

# In dB. Beyond these, pictures are plainly unlike or look the same, whatever is usual for a pair.
_UNLIKE, _LOSSLESS = 20.0, 40.0
_ROOM = 0.1  # for the error of a PSNR that is taken from some of the pixels


class PictureSetup(MapSetup[PeakSignalToNoise]):
    meaning = "Pictures differ where the PSNR between them is under this, in dB."

    def oracle_keys(self, predictions: Sequence[Array]) -> Json:
        """A PSNR that the models keep on nearly all the seeds. Copies differ widely in that, and
        a seed that is already under the tolerance is not searched."""
        if len(predictions) < 2:
            return {}
        figures = self.oracle.predictions(stack(list(predictions))).min(axis=0)
        figures = figures[~np.isnan(figures)]
        if not len(figures):
            return {}
        usual = math.floor(2 * (np.quantile(figures, 0.1) - _ROOM)) / 2
        return {"tolerance": min(max(usual, _UNLIKE), _LOSSLESS)}

    def oracle_note(self, keys: Json) -> str:
        if (tolerance := keys.get("tolerance", _LOSSLESS)) == _LOSSLESS:
            return ""
        basis = "which the models keep on about nine seeds in ten"
        if tolerance == _UNLIKE:
            basis = "which many seeds miss even as they are"
        return f"The tolerance is {tolerance:g} dB, {basis}. Check that this is good enough."

    def loss(self, answers: Answers, truths: Sequence[Array]) -> float:
        """A model that is fed wrongly seldom gives its input back. Small errors are all alike."""
        shown, given = (resized(answers[role], (8, 8)) for role in ("picture", "input"))
        return max(float(np.nan_to_num(np.abs(shown - given).mean(), nan=1)), 0.02)
