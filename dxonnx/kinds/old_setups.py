"""What `init` and the health check know about each kind of answer."""

from typing import Any

from dxonnx.kinds.base.setup import AnswerSetup
from dxonnx.kinds.boxes.setup import BoxSetup
from dxonnx.kinds.classes.setup import ClassSetup
from dxonnx.kinds.masks.setup import MaskSetup
from dxonnx.kinds.pictures.setup import PictureSetup
from dxonnx.kinds.values.setup import ValueSetup
from dxonnx.portable.oracles.argmax import Argmax
from dxonnx.portable.oracles.base import Oracle
from dxonnx.portable.oracles.boxes import ObjectMatch
from dxonnx.portable.oracles.distance import Distance
from dxonnx.portable.oracles.masks import MaskOverlap
from dxonnx.portable.oracles.psnr import PeakSignalToNoise

ANSWER_SETUPS: dict[type, type[AnswerSetup[Any]]] = {
    Oracle: AnswerSetup,
    Argmax: ClassSetup,
    Distance: ValueSetup,
    ObjectMatch: BoxSetup,
    MaskOverlap: MaskSetup,
    PeakSignalToNoise: PictureSetup,
}
