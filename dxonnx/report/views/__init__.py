"""How the report shows each kind of input, and draws each kind of answer on it.

A new kind needs a file here and a line in a registry. Until it has them, the base class shows it.
"""

from typing import Any

from dxonnx.oracles import Oracle
from dxonnx.oracles.boxes import ObjectMatch
from dxonnx.oracles.masks import MaskOverlap
from dxonnx.oracles.psnr import PeakSignalToNoise
from dxonnx.presenters import Presenter
from dxonnx.report.views.arrays import ArraysView
from dxonnx.report.views.base import AnswerView, InputView
from dxonnx.report.views.boxes import BoxView
from dxonnx.report.views.evidence import Evidence
from dxonnx.report.views.exhibits import Exhibit, Figure, Passage, Span, Strip
from dxonnx.report.views.images import ImageView
from dxonnx.report.views.maps import MaskView, PictureView
from dxonnx.report.views.tables import TableView
from dxonnx.report.views.tensors import TensorView
from dxonnx.report.views.text import TextView
from dxonnx.spaces import ArraysSpace, ImageSpace, NumericSpace, Space, TableSpace, TextSpace
from dxonnx.types import for_type

__all__ = [
    "ANSWER_VIEWS",
    "INPUT_VIEWS",
    "AnswerView",
    "Evidence",
    "Exhibit",
    "Figure",
    "InputView",
    "Passage",
    "Span",
    "Strip",
    "answer_view",
    "input_view",
]

INPUT_VIEWS: dict[type, type[InputView[Any]]] = {
    Space: InputView,
    NumericSpace: TensorView,
    ImageSpace: ImageView,
    TableSpace: TableView,
    ArraysSpace: ArraysView,
    TextSpace: TextView,
}

ANSWER_VIEWS: dict[type, type[AnswerView]] = {
    Oracle: AnswerView,
    ObjectMatch: BoxView,
    MaskOverlap: MaskView,
    PeakSignalToNoise: PictureView,
}


def input_view(space: Space) -> InputView[Any]:
    return for_type(INPUT_VIEWS, space)(space)


def answer_view(presenter: Presenter[Any], inputs: InputView[Any]) -> AnswerView:
    return for_type(ANSWER_VIEWS, presenter.oracle)(presenter, inputs)
