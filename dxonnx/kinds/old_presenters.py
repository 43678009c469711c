"""How each kind of answer is put on record, and into words."""

from typing import Any

from dxonnx.kinds.base.wording import Presenter
from dxonnx.kinds.boxes.wording import BoxPresenter
from dxonnx.kinds.classes.wording import ClassPresenter
from dxonnx.kinds.embeddings.wording import EmbeddingPresenter
from dxonnx.kinds.labels.wording import LabelPresenter
from dxonnx.kinds.masks.wording import MaskPresenter
from dxonnx.kinds.pictures.wording import PicturePresenter
from dxonnx.kinds.raw.wording import RawPresenter
from dxonnx.kinds.values.wording import AnglePresenter, ValuePresenter
from dxonnx.portable.oracles.argmax import Argmax
from dxonnx.portable.oracles.base import Oracle
from dxonnx.portable.oracles.boxes import ObjectMatch
from dxonnx.portable.oracles.cosine import Cosine
from dxonnx.portable.oracles.distance import Distance
from dxonnx.portable.oracles.labels import MultiLabel
from dxonnx.portable.oracles.masks import MaskOverlap
from dxonnx.portable.oracles.psnr import PeakSignalToNoise
from dxonnx.portable.oracles.raw import RawValues
from dxonnx.portable.oracles.steering import Steering

PRESENTERS: dict[type, type[Presenter[Any]]] = {
    Oracle: Presenter,
    Argmax: ClassPresenter,
    Distance: ValuePresenter,
    Steering: AnglePresenter,
    MultiLabel: LabelPresenter,
    Cosine: EmbeddingPresenter,
    ObjectMatch: BoxPresenter,
    MaskOverlap: MaskPresenter,
    PeakSignalToNoise: PicturePresenter,
    RawValues: RawPresenter,
}
