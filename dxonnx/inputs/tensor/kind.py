"""The record of plain arrays."""

from pathlib import Path

from dxonnx.core.config import SeedsConfig
from dxonnx.inputs.base.affine_steps import for_arrays
from dxonnx.inputs.base.array_setup import ArraySetup
from dxonnx.inputs.base.distortion import number_distortion
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.base.kind import InputKind
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.base.similarity import ScaledDistance
from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.constraints.linf import Linf
from dxonnx.inputs.tensor.everyday import tensor_changes
from dxonnx.inputs.tensor.files import from_array, from_npz
from dxonnx.inputs.tensor.space import TensorSpace
from dxonnx.inputs.tensor.view import TensorView
from dxonnx.io.arrays.formats import ZIP_MAGIC, first_bytes, is_array, npz_headers, open_array
from dxonnx.portable.encoders.affine import Affine


def _read(path: Path, config: SeedsConfig, hint: SeedHint) -> Seeds | None:
    """Any file of arrays, though they may turn out to be images or the rows of a table."""
    start = b"" if path.is_dir() else first_bytes(path)
    if is_array(start):
        return from_array(open_array(path), config, hint)
    if start.startswith(ZIP_MAGIC) and (headers := npz_headers(path)):
        return from_npz(path, headers, config, hint)
    return None


TENSOR = InputKind(
    TensorSpace,
    [Affine],
    for_arrays,
    {"linf": Linf},
    read=_read,
    domain=NumericDomain,
    everyday=tensor_changes,
    distortion=number_distortion,
    setup=ArraySetup,
    view=TensorView,
    similarity=lambda _, data: ScaledDistance(data),
)
