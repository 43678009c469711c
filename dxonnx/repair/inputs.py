"""What tracing does with each kind of input."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from dxonnx.repair.contact_sheet import write_sheet
from dxonnx.repair.similarity import RowDistance, ScaledDistance, Similarity, Ssim
from dxonnx.spaces import ImageSpace, NumericSpace, TableSpace
from dxonnx.types import Array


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
