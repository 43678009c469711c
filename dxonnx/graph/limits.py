"""Refuses a small file that declares tensors too large to allocate, before anything tries to."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx

from dxonnx.errors import ModelError
from dxonnx.graph.weights import all_nodes

MAX_INTERFACE_VALUES = 2**27  # in one input or output: an RGB image of 6,688 x 6,688
MAX_GENERATED_VALUES = 2**30  # in a tensor that the file describes but does not hold

_SHAPE_INPUT = {"ConstantOfShape": 0, "Expand": 1, "Tile": 1, "Resize": 3}


def check_limits(model: onnx.ModelProto, path: Path) -> None:
    for what, dims, limit in _declared(model):
        if (count := math.prod(dim for dim in dims if dim > 0)) > limit:
            raise ModelError(
                f"{path}: {what} declares the shape {dims}, which is {count:,} values. "
                f"The limit is {limit:,}."
            )


def _declared(model: onnx.ModelProto) -> Iterable[tuple[str, list[int], int]]:
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    for kind, values in ("input", graph.input), ("output", graph.output):
        for value in values:
            if value.name not in weights:
                dims = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
                yield f"{kind} {value.name!r}", dims, MAX_INTERFACE_VALUES
    for what, dims in _generated(model):
        yield what, dims, MAX_GENERATED_VALUES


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
