"""The losses that a search lowers."""

from typing import Any

from dxonnx.oracles import Oracle
from dxonnx.oracles.argmax import Argmax
from dxonnx.oracles.boxes import ObjectMatch
from dxonnx.oracles.cosine import Cosine
from dxonnx.oracles.distance import Distance
from dxonnx.oracles.labels import MultiLabel
from dxonnx.oracles.masks import MaskOverlap
from dxonnx.oracles.psnr import PeakSignalToNoise
from dxonnx.oracles.steering import Steering
from dxonnx.search.objectives.base import Objective, Targets
from dxonnx.search.objectives.boxes import ObjectMargin
from dxonnx.search.objectives.classes import ClassMargin
from dxonnx.search.objectives.embedding import ChordLength
from dxonnx.search.objectives.labels import LabelMargin
from dxonnx.search.objectives.masks import SoftOverlap
from dxonnx.search.objectives.picture import PictureDistance
from dxonnx.search.objectives.values import OppositeAngles, ValueGap
from dxonnx.types import for_type

__all__ = ["OBJECTIVES", "Objective", "Targets", "objective_for"]

OBJECTIVES: dict[type, type[Objective[Any]]] = {
    Oracle: Objective,
    Argmax: ClassMargin,
    Distance: ValueGap,
    Steering: OppositeAngles,
    MultiLabel: LabelMargin,
    Cosine: ChordLength,
    ObjectMatch: ObjectMargin,
    MaskOverlap: SoftOverlap,
    PeakSignalToNoise: PictureDistance,
}


def objective_for(oracle: Oracle) -> Objective[Any]:
    return for_type(OBJECTIVES, oracle)(oracle)
