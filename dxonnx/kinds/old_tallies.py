"""What each kind of answer adds to a comparison: its classes, figures and plain causes."""

from dxonnx.kinds.base.tally import Tally
from dxonnx.kinds.boxes.tally import BoxTally
from dxonnx.kinds.classes.tally import ClassTally
from dxonnx.kinds.embeddings.tally import EmbeddingTally
from dxonnx.kinds.labels.tally import LabelTally
from dxonnx.kinds.masks.tally import MaskTally
from dxonnx.kinds.pictures.tally import PictureTally
from dxonnx.kinds.raw.tally import RawTally
from dxonnx.kinds.values.tally import ValueTally
from dxonnx.portable.oracles.argmax import Argmax
from dxonnx.portable.oracles.base import Oracle
from dxonnx.portable.oracles.boxes import ObjectMatch
from dxonnx.portable.oracles.cosine import Cosine
from dxonnx.portable.oracles.distance import Distance
from dxonnx.portable.oracles.labels import MultiLabel
from dxonnx.portable.oracles.masks import MaskOverlap
from dxonnx.portable.oracles.psnr import PeakSignalToNoise
from dxonnx.portable.oracles.raw import RawValues

TALLIES: dict[type, type[Tally]] = {
    Oracle: Tally,
    Argmax: ClassTally,
    MultiLabel: LabelTally,
    Distance: ValueTally,
    Cosine: EmbeddingTally,
    ObjectMatch: BoxTally,
    MaskOverlap: MaskTally,
    PeakSignalToNoise: PictureTally,
    RawValues: RawTally,
}
