"""What a valid input is, for each kind of seed."""

from dxonnx.spaces.arrays import ArraysSpace
from dxonnx.spaces.base import NumericSpace, Space
from dxonnx.spaces.image import ImageSpace
from dxonnx.spaces.table import TableSpace
from dxonnx.spaces.tensor import TensorSpace
from dxonnx.spaces.text import TextSpace

__all__ = [
    "SPACES",
    "ArraysSpace",
    "ImageSpace",
    "NumericSpace",
    "Space",
    "TableSpace",
    "TensorSpace",
    "TextSpace",
]

SPACES: dict[str, type[Space]] = {
    "image": ImageSpace,
    "table": TableSpace,
    "tensor": TensorSpace,
    "multi-array": ArraysSpace,
    "text": TextSpace,
}
