"""Score the conventions of segmenters and of image-to-image models, and choose their tolerance."""

import math
from dataclasses import asdict
from typing import ClassVar, TypeVar

import numpy as np

from dxonnx.core.config.toml_text import assignments, comment
from dxonnx.kinds.base.setup import AnswerSetup
from dxonnx.portable.arrays import Answers, Json, pack, roles
from dxonnx.portable.decoders.maps import MAPS
from dxonnx.portable.oracles.grids import MapOracle

MapOracleT = TypeVar("MapOracleT", bound=MapOracle)

_KEPT_VALUES = 2**15  # of each map, since an answer is held for every seed and convention


class MapSetup(AnswerSetup[MapOracleT]):
    slack = 0.0
    meaning: ClassVar[str]  # of the tolerance, in a sentence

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

    def oracle_lines(self, keys: Json, reason: str | None) -> list[str]:
        meaning = f"{self.meaning} {self.oracle_note(keys)}".strip()
        return [
            *comment(f"Chosen because {reason}." if reason else ""),
            *assignments({"kind": self.ensemble.rule.kind}),
            *comment(f"{meaning} A run shows the largest difference that it saw."),
            *assignments(asdict(self.oracle) | keys),
        ]
