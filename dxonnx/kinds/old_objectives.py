"""The losses that a search lowers."""

from typing import Any

from dxonnx.kinds.base.objective import Objective
from dxonnx.kinds.boxes.objective import ObjectMargin
from dxonnx.kinds.classes.objective import ClassMargin
from dxonnx.kinds.embeddings.objective import ChordLength
from dxonnx.kinds.labels.objective import LabelMargin
from dxonnx.kinds.masks.objective import SoftOverlap
from dxonnx.kinds.pictures.objective import PictureDistance
from dxonnx.kinds.values.objective import OppositeAngles, ValueGap
from dxonnx.portable.oracles.argmax import Argmax
from dxonnx.portable.oracles.base import Oracle
from dxonnx.portable.oracles.boxes import ObjectMatch
from dxonnx.portable.oracles.cosine import Cosine
from dxonnx.portable.oracles.distance import Distance
from dxonnx.portable.oracles.labels import MultiLabel
from dxonnx.portable.oracles.masks import MaskOverlap
from dxonnx.portable.oracles.psnr import PeakSignalToNoise
from dxonnx.portable.oracles.steering import Steering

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
