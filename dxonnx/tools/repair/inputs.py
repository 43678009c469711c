"""What tracing does with each kind of input."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from dxonnx.core.space import NumericSpace
from dxonnx.inputs.base.similarity import ScaledDistance, Similarity
from dxonnx.inputs.image.similarity import Ssim
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.table.similarity import RowDistance
from dxonnx.inputs.table.space import TableSpace
from dxonnx.portable.arrays import Array
from dxonnx.tools.repair.contact_sheet import write_sheet


class InputKind(NamedTuple):
    # Takes the space, and the training data in batches, for a measure that needs its scale.
    similarity: Callable[[Any, Iterable[Array]], Similarity]
    write_sheet: Callable[..., None] | None = None  # only images can be shown


# By space, with its subclasses.
INPUT_KINDS: dict[type, InputKind] = {
    NumericSpace: InputKind(lambda _, data: ScaledDistance(data)),
    ImageSpace: InputKind(lambda space, _: Ssim(space), write_sheet),
    TableSpace: InputKind(RowDistance),
}
