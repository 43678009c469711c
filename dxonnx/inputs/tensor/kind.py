"""The record of plain arrays."""

from dxonnx.inputs.base.affine_steps import for_arrays
from dxonnx.inputs.base.distortion import number_distortion
from dxonnx.inputs.base.kind import InputKind
from dxonnx.inputs.base.similarity import ScaledDistance
from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.linf import Linf
from dxonnx.inputs.tensor.everyday import tensor_changes
from dxonnx.inputs.tensor.setup import ArraySetup
from dxonnx.inputs.tensor.space import TensorSpace
from dxonnx.inputs.tensor.view import TensorView
from dxonnx.portable.encoders.affine import Affine

TENSOR = InputKind(
    TensorSpace,
    [Affine],
    for_arrays,
    {"linf": Linf},
    domain=NumericDomain,
    everyday=tensor_changes,
    distortion=number_distortion,
    setup=ArraySetup,
    view=TensorView,
    similarity=lambda _, data: ScaledDistance(data),
)
