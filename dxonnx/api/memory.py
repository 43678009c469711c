"""The files that stand for objects in memory, so that the usual readers can check and read them.

To take a new kind of object, write a `Saver` and add it to one of the lists at the end.
"""

import io
import json
import sys
import zipfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from dxonnx.backends.registry import serialised
from dxonnx.backends.source.held import description, is_model
from dxonnx.portable.arrays import Array
from dxonnx.portable.identify import IN_MEMORY


class Content(NamedTuple):
    suffix: str
    write: Callable[[BinaryIO], object]
    held: Any = None  # the object, if the file only stands for it


# Returns `None` for an object of another kind, and raises ValueError, with the cause, for one of
# its own kind that cannot be saved.
Saver = Callable[[Any], Content | None]


class Kind(NamedTuple):
    """What an argument may be, besides a path."""

    wanted: str
    savers: Sequence[Saver]


def _model(value: Any) -> Content | None:
    if (content := serialised(value)) is not None:
        value = content
    elif isinstance(value, io.BytesIO):
        value = value.getvalue()
    if isinstance(value, bytes | bytearray | memoryview):
        return Content(".onnx", lambda file: file.write(bytes(value)))
    return None


def _source(value: Any) -> Content | None:
    """A module, a Keras model or a function."""
    if not is_model(value):
        return None
    return Content(IN_MEMORY, lambda file: file.write(description(value)), value)


def _sparse(value: Any) -> Content | None:
    sparse = sys.modules.get("scipy.sparse")  # whoever holds such a matrix has imported it
    if sparse is None or not sparse.issparse(value):
        return None
    return Content(".npz", lambda file: sparse.save_npz(file, value.tocsr(), compressed=False))


def _frame(value: Any) -> Content | None:
    """A data frame of pandas or Polars, or an Arrow table."""
    if not (hasattr(value, "columns") and hasattr(value, "shape")):
        return None
    import pyarrow.parquet

    try:
        pandas = sys.modules.get("pandas")
        if pandas is not None and isinstance(value, pandas.DataFrame):
            table = pyarrow.Table.from_pandas(_with_plain_columns(value))
        else:
            table = pyarrow.table(value)
    except (pyarrow.ArrowException, ValueError, TypeError) as error:
        raise ValueError(f"cannot be read as a table: {error}") from None
    return Content(".parquet", lambda file: pyarrow.parquet.write_table(table, file))


def _with_plain_columns(frame: Any) -> Any:
    """Arrow needs names that are text, and columns of one type."""
    frame = frame.rename(columns=str)
    for name in [name for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)]:
        frame[name] = frame[name].astype("string")
    return frame


def _named_arrays(value: Any) -> Content | None:
    """The columns of a table, or the arrays for a model's several inputs."""
    if not isinstance(value, Mapping):
        return None
    if not value:
        raise ValueError("holds no arrays")
    arrays = {str(name): as_array(_with_gaps(each)) for name, each in value.items()}

    def write(file: BinaryIO) -> None:
        with zipfile.ZipFile(file, "w") as archive:  # numpy.savez reserves some names
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)

    return Content(".npz", write)


def _with_gaps(value: Any) -> Any:
    """`None` stands for an empty cell."""
    if getattr(value, "dtype", None) is not None and value.dtype == object:
        value = np.asarray(value).tolist()
    if isinstance(value, list | tuple) and any(each is None for each in value):
        value = ["" if each is None else str(each) for each in value]
    return value


def _array(value: Any) -> Content | None:
    if not (isinstance(value, list | tuple | range) or hasattr(value, "__array__")):
        return None
    array = as_array(value)
    if not array.ndim:
        raise ValueError("is a single value, not an array with a row for each seed")
    return Content(".npy", lambda file: np.save(file, array, allow_pickle=False))


def _labels(value: Any) -> Content | None:
    """`None` stands for a missing label, which a file has as an empty one."""
    return _array(_with_gaps(value))


def _names(value: Any) -> Content | None:
    if not isinstance(value, list | tuple | np.ndarray):
        return None
    text = json.dumps([str(name) for name in as_array(value).ravel().tolist()])
    return Content(".json", lambda file: file.write(text.encode()))


def as_array(value: Any) -> Array:
    """Numbers or text, from an array of any library or from nested lists of them."""
    if np.ma.is_masked(value):
        raise ValueError("has masked values; fill them in first")
    try:
        array = np.asarray(_for_numpy(value))
        if array.dtype.kind in "OT":
            array = np.asarray(_for_numpy(array.tolist()))
    except (ValueError, TypeError, RuntimeError) as error:
        cause = "its items differ in shape" if "inhomogeneous" in str(error) else error
        raise ValueError(f"cannot be read as one array: {cause}") from None
    if array.dtype.hasobject:
        raise ValueError("holds Python objects, not plain numbers")
    return array


def _for_numpy(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_for_numpy(each) for each in value]
    if isinstance(value, Image.Image) and value.mode in ("1", "P", "CMYK", "YCbCr", "HSV"):
        return value.convert("L" if value.mode == "1" else "RGB")
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        tensor = value.to_dense()
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    return value


MODEL = Kind(
    "an onnx.ModelProto, its bytes, a module, a function, or a dict of [[models]] keys",
    [_source, _model],
)
SEEDS = Kind(
    "an array, a tensor, a data frame, or a list or dict of them",
    [_sparse, _frame, _named_arrays, _array],
)
LABELS = Kind("an array, a tensor or a list", [_labels])
NAMES = Kind("a list of names", [_names])
