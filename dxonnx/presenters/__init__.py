"""How each kind of answer is put on record, and into words."""

from collections.abc import Sequence
from typing import Any

from dxonnx.oracles import Oracle, make_oracle
from dxonnx.oracles.argmax import Argmax
from dxonnx.oracles.boxes import ObjectMatch
from dxonnx.oracles.cosine import Cosine
from dxonnx.oracles.distance import Distance
from dxonnx.oracles.labels import MultiLabel
from dxonnx.oracles.masks import MaskOverlap
from dxonnx.oracles.psnr import PeakSignalToNoise
from dxonnx.oracles.raw import RawValues
from dxonnx.oracles.steering import Steering
from dxonnx.presenters.base import Presenter, Row
from dxonnx.presenters.boxes import BoxPresenter
from dxonnx.presenters.classes import ClassPresenter
from dxonnx.presenters.embedding import EmbeddingPresenter
from dxonnx.presenters.labels import LabelPresenter
from dxonnx.presenters.maps import MaskPresenter, PicturePresenter
from dxonnx.presenters.raw import RawPresenter
from dxonnx.presenters.values import AnglePresenter, ValuePresenter
from dxonnx.run_folder import Manifest
from dxonnx.types import for_type

__all__ = ["PRESENTERS", "Presenter", "Row", "presenter_for", "presenters_of"]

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


def presenter_for(oracle: Oracle, class_names: Sequence[str] = ()) -> Presenter[Any]:
    return for_type(PRESENTERS, oracle)(oracle, class_names)


def presenters_of(manifest: Manifest) -> dict[str | None, Presenter[Any]]:
    """A run's presenters, by the `head` of its records."""
    return {
        head.name: presenter_for(make_oracle(head.rule), head.class_names)
        for head in manifest.heads
    }
