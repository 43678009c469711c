"""Models for the tests of `init` and of the health warnings."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import dxonnx
from dxonnx.config import Config, ModelConfig, OracleConfig
from dxonnx.graph import open_model
from dxonnx.model import Model, assemble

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
    return Model(open_model(config.path), config, config.path.stem, space, batch, device="cpu")


def ensemble_of(models, **rule):
    return assemble(Config(oracle=OracleConfig(**rule)), models, [])[0]


def classes(config: ModelConfig, space, batch):
    return ensemble_of([load(config, space, batch)]).heads[0].answers(batch)["scores"].argmax(1)


def with_heads(path, **heads):
    """Each head is `last(x @ weights)`, from its `(weights, last)`."""
    nodes, outputs, constants = [], [], []
    for name, (weights, last) in heads.items():
        nodes += [
            helper.make_node("MatMul", ["x", f"{name}_w"], [f"{name}_z"]),
            helper.make_node(last, [f"{name}_z"], [name]),
        ]
        shape = ["N", weights.shape[1]]
        outputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        constants.append(numpy_helper.from_array(np.float32(weights), f"{name}_w"))
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["N", len(weights)])
    graph = helper.make_graph(nodes, "heads", [x], outputs, constants)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path
