"""Which torch type carries each ONNX type.

Half precision is lifted to float32, where gradients do not underflow. Integers of 16 bits or fewer
are pixels or quantised values, never indices: they travel as whole float32 numbers, so that a
gradient passes through them.
"""

from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from numpy.typing import NDArray

_T = ir.DataType

INTEGER_RANGES = {
    _T.INT4: (-8, 7),
    _T.UINT4: (0, 15),
    _T.INT8: (-128, 127),
    _T.UINT8: (0, 255),
    _T.INT16: (-32768, 32767),
    _T.UINT16: (0, 65535),
}

_CARRIERS = {
    **dict.fromkeys([_T.FLOAT, _T.FLOAT16, _T.BFLOAT16, *INTEGER_RANGES], "float32"),
    **dict.fromkeys([_T.INT64, _T.UINT32, _T.UINT64], "int64"),
    _T.DOUBLE: "float64",
    _T.INT32: "int32",
    _T.BOOL: "bool",
}


def is_carried(dtype: ir.DataType) -> bool:
    return dtype in _CARRIERS


def torch_dtype(dtype: int) -> torch.dtype:
    return getattr(torch, _carrier(ir.DataType(dtype)))


def to_tensor(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """A copy of `array` in the type that carries it."""
    carrier = _carrier(ir.DataType.from_numpy(array.dtype))
    return torch.from_numpy(np.array(array, dtype=carrier, order="C")).to(device)


def _carrier(dtype: ir.DataType) -> str:
    if dtype not in _CARRIERS:
        raise NotImplementedError(f"{dtype.name.lower()} values")
    return _CARRIERS[dtype]
