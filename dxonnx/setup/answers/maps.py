"""Score the conventions of segmenters and of image-to-image models, and choose their tolerance."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import TypeVar

import numpy as np

from dxonnx.model.decoders.maps import MAPS
from dxonnx.oracles.grids import MapOracle, resized
from dxonnx.oracles.masks import MaskOverlap
from dxonnx.oracles.psnr import PeakSignalToNoise
from dxonnx.setup.answers.base import AnswerSetup, Measure
from dxonnx.setup.toml_text import assignments, comment
from dxonnx.types import Answers, Array, Json, is_broken, pack, roles, stack

MapOracleT = TypeVar("MapOracleT", bound=MapOracle)

_KEPT_VALUES = 2**15  # of each map, since an answer is held for every seed and convention
# In dB. Beyond these, pictures are plainly unlike or look the same, whatever is usual for a pair.
_UNLIKE, _LOSSLESS = 20.0, 40.0
_ROOM = 0.1  # for the error of a PSNR that is taken from some of the pixels


class MapSetup(AnswerSetup[MapOracleT]):
    slack = 0.0

    def kept(self, answers: Answers) -> Answers:
        """Cells at uneven steps, which do not fall in with a pattern of an upscaler's."""
        thinned = {"frame": answers["frame"]}
        for role in (role for role in roles(answers) if role in MAPS):
            maps = answers[role]
            share = min(math.sqrt(_KEPT_VALUES / math.prod(maps.shape[1:])), 1)
            down, across = (
                np.linspace(0, side - 1, math.ceil(side * share)).astype(int)
                for side in maps.shape[2:]
            )
            thinned[role] = maps[:, :, down[:, None], across]
        return pack(**{role: thinned[role] for role in roles(answers) if role in thinned})

    def lines(self, keys: Json, reason: str | None, meaning: str) -> list[str]:
        return [
            *comment(f"Chosen because {reason}." if reason else ""),
            *assignments({"kind": self.ensemble.rule.kind}),
            *comment(f"{meaning} A run shows the largest difference that it saw."),
            *assignments(asdict(self.oracle) | keys),
        ]


class MaskSetup(MapSetup[MaskOverlap]):
    def oracle_lines(self, keys: Json, reason: str | None) -> list[str]:
        return self.lines(keys, reason, "Masks differ where 1 - IoU of a class is more than this.")

    def by_agreement(self) -> list[Measure]:
        return [Measure("overlap beyond chance", _beyond_chance, 0.05)]

    def resemblance(self, first: Answers, second: Answers) -> float:
        """The masks of a quantised copy fray at their edges, so the bar is set lower."""
        return 1 - (1 - _beyond_chance(first, second)) / 4


def _beyond_chance(first: Answers, second: Answers) -> float:
    """The share of the pixels disputed between different seeds that are not on the same seed.
    Masks that are empty, or the same for every seed, score 0."""
    one, other = first["masks"] > 0, second["masks"] > 0
    own, by_chance = (np.count_nonzero(one != np.roll(other, by, axis=0)) for by in (0, 1))
    sound = ~(is_broken(first) | is_broken(second))
    return float(sound.mean() * (by_chance - own) / max(by_chance, 0.002 * one.size))


class PictureSetup(MapSetup[PeakSignalToNoise]):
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

    def oracle_lines(self, keys: Json, reason: str | None) -> list[str]:
        meaning = "Pictures differ where the PSNR between them is under this, in dB."
        return self.lines(keys, reason, f"{meaning} {self.oracle_note(keys)}".strip())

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
