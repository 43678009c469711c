"""Refuses a small file that asks for huge tensors, where possible before any is allocated."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from dxonnx.backends.onnx.graph.weights import INLINE_BYTES, all_nodes
from dxonnx.core.errors import ModelError
from dxonnx.portable.arrays import Tensors

MAX_INTERFACE_VALUES = 2**27  # in one input or output: an RGB image of 6,688 x 6,688
MAX_GENERATED_VALUES = 2**30  # in a tensor that the file describes but does not hold
# Along one axis of an output. Rows of scores are kept and ranked whole, unlike maps. This is
# four times a vocabulary of 262,144 tokens.
MAX_OUTPUT_SIDE = 2**20

_SHAPE_INPUT = {"ConstantOfShape": 0, "Expand": 1, "Tile": 1, "Resize": 3}


class OverLimit(ModelError):
    """The file may be sound, but is too much work."""


def check_limits(model: onnx.ModelProto, path: Path) -> None:
    """By what the file declares."""
    weights = {tensor.name for tensor in model.graph.initializer}
    for value in model.graph.input:
        if value.name not in weights:
            what = f"{path}: input {value.name!r} declares"
            _check_size(what, _dims(value), MAX_INTERFACE_VALUES)
    for value in model.graph.output:
        if value.name not in weights:
            _check_output(f"{path}: output {value.name!r} declares", _dims(value))
    for what, dims in _generated(model):
        _check_size(f"{path}: {what} declares", dims, MAX_GENERATED_VALUES)


def check_feed(model: onnx.ModelProto, feed: Tensors, path: Path) -> None:
    """By the shapes that follow from those of `feed`. It takes over `model`."""
    graph = model.graph
    del graph.value_info[:]
    for value in graph.output:
        value.ClearField("type")
    for value in graph.input:
        if value.name in feed:
            kind = value.type.tensor_type.elem_type
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, feed[value.name].shape))
    for tensor in graph.initializer:
        if math.prod(tensor.dims) > INLINE_BYTES:  # inference would only copy its values
            tensor.ClearField("raw_data")
    try:
        graph = onnx.shape_inference.infer_shapes(model).graph
    except Exception:  # it fails on many files that run; `check_results` still holds them
        return
    for value in graph.output:
        _check_output(f"{path}: output {value.name!r} would have", _dims(value))
    generated = {name for n in graph.node if n.op_type in _SHAPE_INPUT for name in n.output}
    for value in graph.value_info:
        if value.name in generated:
            what = f"{path}: tensor {value.name!r} would have"
            _check_size(what, _dims(value), MAX_GENERATED_VALUES)


def check_results(results: Mapping[str, Any], path: Path) -> None:
    """By a real run, for sizes that depend on values."""
    for name, result in results.items():
        if isinstance(result, np.ndarray):
            _check_output(f"{path}: output {name!r} has", result.shape)


def _dims(value: onnx.ValueInfoProto) -> list[int]:
    return [dim.dim_value for dim in value.type.tensor_type.shape.dim]


def _check_output(what: str, dims: Sequence[int]) -> None:
    _check_size(what, dims, MAX_INTERFACE_VALUES)
    if (side := max(dims, default=0)) > MAX_OUTPUT_SIDE:
        raise OverLimit(
            f"{what} the shape {_shown(dims)}, with {side:,} values along one axis. "
            f"The limit is {MAX_OUTPUT_SIDE:,}."
        )


def _check_size(what: str, dims: Sequence[int], limit: int) -> None:
    if (count := math.prod(dim for dim in dims if dim > 0)) > limit:
        raise OverLimit(
            f"{what} the shape {_shown(dims)}, which is {count:,} values. The limit is {limit:,}."
        )


def _shown(dims: Sequence[int]) -> str:
    return f"[{', '.join(str(dim) if dim > 0 else '?' for dim in dims)}]"


def _generated(model: onnx.ModelProto) -> Iterator[tuple[str, list[int]]]:
    nodes = list(all_nodes(model))
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for sparse in model.graph.sparse_initializer:
        yield f"sparse tensor {sparse.values.name!r}", list(sparse.dims)
    for node in nodes:
        if node.op_type == "Constant" and node.attribute and node.output:
            constants[node.output[0]] = node.attribute[0].t
    for node in nodes:
        position = _SHAPE_INPUT.get(node.op_type, len(node.input))
        shape = constants.get(node.input[position]) if position < len(node.input) else None
        if shape is not None and shape.data_type == shape.INT64 and not shape.external_data:
            try:
                dims = onnx.numpy_helper.to_array(shape).ravel().tolist()
            except ValueError:  # damaged, which onnxruntime will say
                continue
            yield f"{node.op_type} node {node.name or node.output[0]!r}", dims
