"""The record of named arrays. Each is fed as it is, so `init` has nothing to try."""

from dxonnx.inputs.arrays.domain import ArraysDomain
from dxonnx.inputs.arrays.encoding import for_named_arrays
from dxonnx.inputs.arrays.everyday import arrays_changes
from dxonnx.inputs.arrays.space import ArraysSpace
from dxonnx.inputs.arrays.view import ArraysView
from dxonnx.inputs.base.distortion import number_distortion
from dxonnx.inputs.base.kind import InputKind
from dxonnx.inputs.base.similarity import ScaledDistance
from dxonnx.inputs.constraints.linf import Linf
from dxonnx.portable.encoders.columns import Columns

ARRAYS = InputKind(
    ArraysSpace,
    [Columns],
    for_named_arrays,
    {"linf": Linf},
    holds=lambda space, name: name in space.places,
    domain=ArraysDomain,
    everyday=arrays_changes,
    distortion=number_distortion,
    view=ArraysView,
    similarity=lambda _, data: ScaledDistance(data),
)
