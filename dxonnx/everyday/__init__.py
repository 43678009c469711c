"""For each kind of input: the changes that it undergoes in everyday use, and its natural slices."""

from collections.abc import Callable

from dxonnx.constraints import Domain
from dxonnx.everyday.arrays import arrays_changes
from dxonnx.everyday.base import Changed, EverydayChange, Slicer
from dxonnx.everyday.images import image_changes
from dxonnx.everyday.tables import table_changes, table_slicer
from dxonnx.everyday.tensors import tensor_changes
from dxonnx.everyday.text import text_changes, text_slicer
from dxonnx.seeds import Seeds
from dxonnx.spaces import ImageSpace, Space, TableSpace, TensorSpace, TextSpace
from dxonnx.spaces.arrays import ArraysSpace
from dxonnx.types import for_type

__all__ = [
    "EVERYDAY_CHANGES",
    "SLICERS",
    "Changed",
    "EverydayChange",
    "Slicer",
    "everyday_changes",
    "slicer_for",
]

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


def everyday_changes(domain: Domain, seeds: Seeds) -> list[EverydayChange]:
    return for_type(EVERYDAY_CHANGES, domain.space)(domain, seeds)


def slicer_for(domain: Domain, seeds: Seeds) -> Slicer:
    return for_type(SLICERS, domain.space)(domain, seeds)
