"""For each kind of input: the changes that it undergoes in everyday use, and its natural slices."""

from collections.abc import Callable

from dxonnx.core.space import Space
from dxonnx.inputs.arrays.everyday import arrays_changes
from dxonnx.inputs.arrays.space import ArraysSpace
from dxonnx.inputs.base.everyday import EverydayChange, Slicer
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.inputs.image.everyday import image_changes
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.table.everyday import table_changes, table_slicer
from dxonnx.inputs.table.space import TableSpace
from dxonnx.inputs.tensor.everyday import tensor_changes
from dxonnx.inputs.tensor.space import TensorSpace
from dxonnx.inputs.text.everyday import text_changes, text_slicer
from dxonnx.inputs.text.space import TextSpace

# Both kinds of builder may read some of the seeds, for the spread of a column or its values.
EVERYDAY_CHANGES: dict[type, Callable[[Domain, Seeds], list[EverydayChange]]] = {
    Space: lambda domain, seeds: [],
    ImageSpace: image_changes,
    TensorSpace: tensor_changes,
    TableSpace: table_changes,
    ArraysSpace: arrays_changes,
    TextSpace: text_changes,
}

SLICERS: dict[type, Callable[[Domain, Seeds], Slicer]] = {
    Space: lambda domain, seeds: lambda batch: {},
    TableSpace: table_slicer,
    TextSpace: text_slicer,
}
