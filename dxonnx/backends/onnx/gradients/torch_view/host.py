"""Shape arithmetic, kept in NumPy and remembered.

Exporters compute shapes with chains of tiny nodes. As tensors they would cost time on every call
and make a GPU wait. Whatever is computed from shapes and constants alone stays a NumPy array here,
and is computed once per input shape.
"""

from functools import partial
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from dxonnx.backends.onnx.gradients.torch_view.dtypes import to_tensor
from dxonnx.backends.onnx.gradients.torch_view.registry import DOMAIN, Kernel, Node, operator
from dxonnx.backends.onnx.graph.passes.fold_constants import Evaluator

EVALUATE = f"{DOMAIN}.Evaluate"
TO_TENSOR = f"{DOMAIN}.ToTensor"

_MEMORY_PER_NODE = 1 << 22  # bytes; masks and initial states pass through here too


@operator("Shape")
def shape(node: Node) -> Kernel:
    axes = slice(node.attr("start"), node.attr("end"))
    return lambda x: np.array(x.shape[axes], dtype=np.int64)


@operator("Size")
def size(node: Node) -> Kernel:
    return lambda x: np.array(x.numel(), dtype=np.int64)


@operator(TO_TENSOR)
def host_to_tensor(node: Node) -> Kernel:
    return partial(to_tensor, device=node.device)


@operator(EVALUATE)
def evaluate(node: Node) -> Kernel:
    """Run `body`, a graph of one node and its constants."""
    body: onnx.GraphProto = node.attr("body")
    evaluator = Evaluator(body.node[0], node.opset)
    names = [value.name for value in body.input]
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in body.initializer}
    results: dict[tuple[Any, ...], tuple[NDArray[Any], ...]] = {}
    held = 0

    def run(*arrays: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        nonlocal held
        key = tuple((array.shape, array.tobytes()) for array in arrays)
        result = results.get(key)
        if result is None:
            if held > _MEMORY_PER_NODE:
                results.clear()
                held = 0
            result = tuple(evaluator(constants | dict(zip(names, arrays, strict=True))))
            held += sum(array.nbytes for array in (*arrays, *result))
            results[key] = result
        return result

    return run
