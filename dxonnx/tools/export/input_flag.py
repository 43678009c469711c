"""Read `--input`: a shape such as Nx3x224x224 or 1x128:int64, or a .npy file of real inputs."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.bindings.sources.shapes import TYPES, parse
from dxonnx.core.errors import ConfigError
from dxonnx.tools.export.workers.job import BATCH_SIZES, MAX_INPUT_VALUES


def describe_input(text: str, copy: Path) -> dict[str, Any]:
    """The fields of the worker's `Input`. The first rows of a .npy file are saved to `copy`."""
    if text.lower().endswith(".npy"):
        rows = _first_rows(text)
        np.save(copy, rows)
        return {"shape": [None, *rows.shape[1:]], "dtype": rows.dtype.name, "rows": str(copy)}
    try:
        given = parse(text)
    except ValueError as cause:
        raise ConfigError(f"--input {text}: {cause}, or a .npy file") from None
    sizes, dtype = given.shape, given.dtype
    if None in sizes[1:] or dtype not in ("", *TYPES):
        raise ConfigError(f"--input {text}: give every size, and one of {', '.join(TYPES)}")
    if math.prod(size or 1 for size in sizes) > MAX_INPUT_VALUES:
        raise ConfigError(f"--input {text}: more than {MAX_INPUT_VALUES:,} values")
    return {"shape": sizes, "dtype": dtype or None}


def _first_rows(file: str) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(file, mode="r")
    except OSError as error:
        raise ConfigError(f"{file}: cannot read it: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(f"{file}: not a NumPy array of numbers: {error}") from None
    if array.dtype.name not in TYPES or array.ndim == 0 or array.size == 0:
        raise ConfigError(f"{file}: expected rows of numbers, not {array.dtype} {array.shape}")
    rows = np.array(array[: sum(BATCH_SIZES)], dtype=array.dtype.name)
    if not np.isfinite(rows).all():
        raise ConfigError(f"{file}: holds NaN or infinity")
    return rows
