"""What `init` and the health check know about each kind of input."""

from typing import Any

from dxonnx.setup.inputs.arrays import ArraySetup
from dxonnx.setup.inputs.base import Convention, InputSetup
from dxonnx.setup.inputs.images import ImageSetup
from dxonnx.setup.inputs.tables import TableSetup
from dxonnx.setup.inputs.text import TextSetup
from dxonnx.spaces import ArraysSpace, ImageSpace, NumericSpace, Space, TableSpace, TextSpace
from dxonnx.types import for_type

__all__ = ["INPUT_SETUPS", "Convention", "InputSetup", "input_setup"]

INPUT_SETUPS: dict[type, type[InputSetup[Any]]] = {
    Space: InputSetup,
    NumericSpace: ArraySetup,
    ImageSpace: ImageSetup,
    TableSpace: TableSetup,
    ArraysSpace: InputSetup,  # each array is fed as it is
    TextSpace: TextSetup,
}


def input_setup(space: Space) -> InputSetup[Any]:
    return for_type(INPUT_SETUPS, space)(space)
