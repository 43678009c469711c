"""What `init` and the health check know about each kind of input."""

from typing import Any

from dxonnx.core.space import NumericSpace, Space
from dxonnx.inputs.arrays.space import ArraysSpace
from dxonnx.inputs.base.setup import InputSetup
from dxonnx.inputs.image.setup import ImageSetup
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.table.setup import TableSetup
from dxonnx.inputs.table.space import TableSpace
from dxonnx.inputs.tensor.setup import ArraySetup
from dxonnx.inputs.text.setup import TextSetup
from dxonnx.inputs.text.space import TextSpace

INPUT_SETUPS: dict[type, type[InputSetup[Any]]] = {
    Space: InputSetup,
    NumericSpace: ArraySetup,
    ImageSpace: ImageSetup,
    TableSpace: TableSetup,
    ArraysSpace: InputSetup,  # each array is fed as it is
    TextSpace: TextSetup,
}
