"""How the report shows each kind of input, and draws each kind of answer on it.

A new kind needs a file here and a line in a registry. Until it has them, the base class shows it.
"""

from typing import Any

from dxonnx.core.space import NumericSpace, Space
from dxonnx.inputs.arrays.space import ArraysSpace
from dxonnx.inputs.arrays.view import ArraysView
from dxonnx.inputs.base.view import InputView
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.image.view import ImageView
from dxonnx.inputs.table.space import TableSpace
from dxonnx.inputs.table.view import TableView
from dxonnx.inputs.tensor.view import TensorView
from dxonnx.inputs.text.space import TextSpace
from dxonnx.inputs.text.view import TextView
from dxonnx.kinds.base.view import AnswerView
from dxonnx.kinds.boxes.view import BoxView
from dxonnx.kinds.masks.view import MaskView
from dxonnx.kinds.pictures.view import PictureView
from dxonnx.portable.oracles.base import Oracle
from dxonnx.portable.oracles.boxes import ObjectMatch
from dxonnx.portable.oracles.masks import MaskOverlap
from dxonnx.portable.oracles.psnr import PeakSignalToNoise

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
