"""Models for the tests of `init` and of the health warnings."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import dxonnx
from dxonnx.config import ModelConfig
from dxonnx.graph import open_model
from dxonnx.model import Model

EXAMPLES = Path(dxonnx.__file__).parent / "examples"


def linear(path, weights, bias=0.0, shape=None, last="Identity"):
    """Writes `last(flatten(x) @ weights + bias)`."""
    inputs, outputs = np.shape(weights)
    constants = {"w": weights, "b": np.broadcast_to(bias, outputs)}
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["x"], ["flat"]),
            helper.make_node("Gemm", ["flat", "w", "b"], ["z"]),
            helper.make_node(last, ["z"], ["y"]),
        ],
        "linear",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["N", *(shape or [inputs])])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["N", outputs])],
        [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def load(config: ModelConfig, space, batch):
    file = open_model(config.path)
    return Model(file, config, config.path.stem, space, batch, device="cpu", classifier=True)
