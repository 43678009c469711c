"""What each kind of answer adds to a comparison: its classes, figures and plain causes."""

from dxonnx.analysis.compare.tallies.base import Tally
from dxonnx.analysis.compare.tallies.boxes import BoxTally
from dxonnx.analysis.compare.tallies.maps import MaskTally, PictureTally
from dxonnx.analysis.compare.tallies.raw import RawTally
from dxonnx.analysis.compare.tallies.scores import ClassTally, LabelTally
from dxonnx.analysis.compare.tallies.values import EmbeddingTally, ValueTally
from dxonnx.oracles import Oracle
from dxonnx.oracles.argmax import Argmax
from dxonnx.oracles.boxes import ObjectMatch
from dxonnx.oracles.cosine import Cosine
from dxonnx.oracles.distance import Distance
from dxonnx.oracles.labels import MultiLabel
from dxonnx.oracles.masks import MaskOverlap
from dxonnx.oracles.psnr import PeakSignalToNoise
from dxonnx.oracles.raw import RawValues

__all__ = ["TALLIES", "Tally"]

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
