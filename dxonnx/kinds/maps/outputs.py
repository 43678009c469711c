"""Tell which of a model's outputs are maps over its image, and which of those are heads."""

import math
import re

import numpy as np

from dxonnx.backends.facts import DECISIONS, SIGMOIDS, SOFTMAXES
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.model.model import Model
from dxonnx.model.outputs import Output
from dxonnx.portable.placement import placement_of

_SMALLEST_SIDE = 4
_DISTORTION = 1.25  # how far the aspect of a map may be from that of the input
_AUXILIARY = re.compile(r"(?<![a-z])aux", re.IGNORECASE)


def map_heads(model: Model) -> list[Output]:
    """The map that the model's entry names, or else one form of each map. Aids to training are
    left out: those named as auxiliary, and those from which an earlier map is made (U2-Net)."""
    outputs = model.main_outputs if model.config.output else model.outputs.values()
    found = [output for output in outputs if layout_of(model, output)]
    heads: list[Output] = []
    found = [each for each in found if not _AUXILIARY.search(each.name)] or found
    for source in dict.fromkeys(each.facts.source for each in found):
        if not any(source in head.facts.upstream for head in heads):
            heads.append(max((each for each in found if each.facts.source == source), key=_merit))
    return heads


def _merit(output: Output) -> tuple[bool, bool]:
    """Scores say more than decisions, and probabilities show their kind better than logits."""
    passed = output.facts.finishing
    return not passed & DECISIONS, bool(passed & (SIGMOIDS | SOFTMAXES))


def main_maps(model: Model) -> list[Output]:
    """The maps that a model is for. One that also gives a row of scores is for those."""
    if model.config.output is None and not all(layout_of(model, o) for o in model.outputs.values()):
        return []
    return map_heads(model)


def layout_of(model: Model, output: Output) -> tuple[int, tuple[int, int], bool] | None:
    """Its channels, its size and whether the channels come last, if it is a map over the input."""
    steps, first = model.encoder.steps, output.results[0]
    if not (isinstance(model.space, ImageSpace) and steps.get("resize_crop") and output.varies):
        return None
    if not (isinstance(first, np.ndarray) and first.dtype.kind in "fiub" and output.is_steady):
        return None
    place, shape = placement_of(steps, model.space.shape), output.shape
    options = []
    if len(shape) == 2:
        options = [(1, (shape[0], shape[1]), False)]
    elif len(shape) == 3:
        options = [(shape[0], (shape[1], shape[2]), False), (shape[2], (shape[0], shape[1]), True)]

    def distortion(size: tuple[int, int]) -> float:
        return abs(math.log(size[0] / size[1] * place.fed_width / place.fed_height))

    options = [
        (channels, size, last)
        for channels, size, last in options
        if min(size) >= _SMALLEST_SIDE and distortion(size) <= math.log(_DISTORTION)
    ]
    return min(
        options, key=lambda o: (distortion(o[1]), o[2] == steps["channels_first"]), default=None
    )
