"""Masks, and the difference between two pictures, laid over the seed and the finding."""

from itertools import combinations
from typing import Any, ClassVar, cast

import numpy as np
from PIL import Image

from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.view import Evidence
from dxonnx.kinds.base.view import AnswerView
from dxonnx.portable.arrays import Answers, Array, pack, stack
from dxonnx.portable.oracles.grids import MapOracle, warped

_SIDE = 256  # the longest side of a picture, which is as large as the page shows it
DISPUTED, SHARED = np.array([[255, 110, 20], [40, 120, 255]], np.float32)


class MapView(AnswerView):
    """It shows the two answers that are furthest apart."""

    roles: ClassVar[tuple[str, ...]]

    def pair(self, evidence: Evidence) -> tuple[list[str], Answers, Answers]:
        """Their names, and their answers on the seed and on the finding."""
        before, after = (self._answers(evidence, prefix) for prefix in ("seed_", ""))
        if before.dtype != after.dtype:
            raise damaged(evidence)
        if len(after) == 1:
            return ["on the seed", "on the finding"], before, stack([before[0], after[0]])
        apart = cast(MapOracle, self.presenter.oracle).distances(after[:, None], before[:, None])
        chosen = list(max(combinations(range(len(after)), 2), key=lambda pair: apart[pair][0]))
        return [evidence.names[at] for at in chosen], before[chosen], after[chosen]

    def _answers(self, evidence: Evidence, prefix: str) -> Answers:
        try:
            maps = {role: evidence.answers[prefix + role] for role in (*self.roles, "frame")}
            maps = {role: np.nan_to_num(each.astype(np.float32)) for role, each in maps.items()}
        except (KeyError, ValueError, TypeError):
            raise damaged(evidence) from None
        first, *others, frame = maps.values()
        if frame.shape[1:] != (2, 3) or not all(
            each.ndim == 4 and each.size and each.shape[1] == first.shape[1]
            for each in (first, *others)
        ):
            raise damaged(evidence)
        return pack(**maps)

    def backdrop(self, evidence: Evidence, value: Array, frame: Array | None = None) -> Array:
        """The part of an input that the answers cover, in pale grey, and moved as they are."""
        top, left, height, width = evidence.decoder.get("window") or (0, 0, *value.shape[:2])
        canvas, scale = self.inputs.canvas(value), _SIDE / max(height, width)
        if canvas is None:
            raise damaged(evidence)
        down, across = canvas.height / value.shape[0], canvas.width / value.shape[1]
        box = np.array([left, top, left + width, top + height]) * [across, down, across, down]
        box = box.clip(0, [canvas.width, canvas.height] * 2)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        grey = np.asarray(canvas.convert("L").resize(size, box=tuple(box.tolist())), np.float32)
        if frame is not None and frame.any():
            grey = warped(grey[None], frame)[0]
        return 60 + 0.75 * grey


def scaled(values: Array, shape: tuple[int, ...]) -> Array:
    picture = Image.fromarray(values.astype(np.float32))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def overlaid(grey: Array, layers: list[tuple[Array, Any]], opacity: float) -> Image.Image:
    picture = np.repeat(grey[..., None], 3, axis=2)
    for cover, colour in layers:
        picture += opacity * scaled(cover, grey.shape)[..., None] * (colour - picture)
    return Image.fromarray(picture.clip(0, 255).astype(np.uint8))


def damaged(evidence: Evidence) -> SeedError:
    return SeedError(f"{evidence.finding.answers_file}: it does not hold the run's kind of answers")
