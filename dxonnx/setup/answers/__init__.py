"""What `init` and the health check know about each kind of answer."""

from typing import Any

from dxonnx.model import Ensemble
from dxonnx.oracles import Oracle, oracle_type
from dxonnx.oracles.argmax import Argmax
from dxonnx.oracles.boxes import ObjectMatch
from dxonnx.oracles.distance import Distance
from dxonnx.oracles.masks import MaskOverlap
from dxonnx.oracles.psnr import PeakSignalToNoise
from dxonnx.setup.answers.base import AnswerSetup, Measure, Symptom
from dxonnx.setup.answers.boxes import BoxSetup
from dxonnx.setup.answers.classes import ClassSetup
from dxonnx.setup.answers.maps import MaskSetup, PictureSetup
from dxonnx.setup.answers.values import ValueSetup

__all__ = ["ANSWER_SETUPS", "AnswerSetup", "Measure", "Symptom", "answer_setup", "setup_type"]

ANSWER_SETUPS: dict[type, type[AnswerSetup[Any]]] = {
    Oracle: AnswerSetup,
    Argmax: ClassSetup,
    Distance: ValueSetup,
    ObjectMatch: BoxSetup,
    MaskOverlap: MaskSetup,
    PeakSignalToNoise: PictureSetup,
}


def setup_type(kind: str | None) -> type[AnswerSetup[Any]]:
    """The entry for a kind of oracle, or else for its nearest base class."""
    return next(ANSWER_SETUPS[each] for each in oracle_type(kind).__mro__ if each in ANSWER_SETUPS)


def answer_setup(ensemble: Ensemble) -> AnswerSetup[Any]:
    return setup_type(ensemble.rule.kind)(ensemble)
