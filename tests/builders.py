"""Small models and seeds whose right answers are known, for tests that need no outside data."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper, numpy_helper
from typer.testing import CliRunner

import dxonnx
from dxonnx.commands import app

EXAMPLES = Path(dxonnx.__file__).parent / "examples"
SIDE = 8


def proto(text, opset=17, **weights):
    """A tuple among `weights` is the shape of random values; anything else is the value."""
    imports = f'"": {opset}, "ai.onnx.ml": 1, "com.microsoft": 1, "vendor": 1'
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]> {text}")
    random = np.random.default_rng(1)
    for name, given in weights.items():
        if isinstance(given, tuple):
            given = (random.normal(size=given) / 2).astype(np.float32)
        elif isinstance(given, float):
            given = np.float32(given)
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(given), name))
    return model


def save(model, folder, name="model.onnx"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(model.SerializeToString())
    return folder / name


def tensor(name, *shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def from_nodes(nodes, weights, input_shape, outputs):
    """A model with the input `x` and float32 weights. `outputs` are made by `tensor`."""
    constants = [numpy_helper.from_array(np.asarray(v, np.float32), k) for k, v in weights.items()]
    graph = helper.make_graph(nodes, "test", [tensor("x", *input_shape)], outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def save_graph(path, nodes, weights, input_shape, output_shape):
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, output_shape)
    onnx.save(from_nodes(nodes, weights, input_shape, [output]), path)
    return Path(path)


def classifier(path, seed, shape=(1, SIDE, SIDE), outputs=3, spread=0.3, hidden=16, tail=None):
    """A two-layer network. All of one shape share their weights, but for `spread` of noise.

    `tail` names a last operator, such as Softmax.
    """
    shared, own = np.random.default_rng(0), np.random.default_rng([1, seed])

    def weight(*size):
        return (shared.normal(size=size) + spread * own.normal(size=size)) * 2 / size[0] ** 0.5

    first = weight(int(np.prod(shape)), hidden)
    weights = {"w1": first, "b1": -first.sum(0) / 2, "w2": weight(hidden, outputs)}
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w1", "b1"], ["dense"]),
        helper.make_node("Relu", ["dense"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "w2"], ["scores"]),
        helper.make_node(tail or "Identity", ["scores"], ["y"]),
    ]
    return save_graph(path, nodes, weights, ["N", *shape], ["N", outputs])


def linear(path, weights, bias=0.0, shape=None, last=None):
    """`last(x @ weights + bias)`, for rows of a table or, flattened, for inputs of this `shape`."""
    columns, outputs = np.shape(weights)
    nodes = [helper.make_node("Flatten", ["x"], ["flat"])] if shape else []
    first, product = "flat" if shape else "x", "z" if last else "y"
    nodes += [helper.make_node("Gemm", [first, "w", "b"], [product])]
    nodes += [helper.make_node(last, ["z"], ["y"])] if last else []
    constants = {"w": weights, "b": np.broadcast_to(bias, outputs)}
    return save_graph(path, nodes, constants, ["N", *(shape or [columns])], ["N", outputs])


def saved(path, array):
    np.save(path, array)
    return path


def images(path, count, side=SIDE, seed=0):
    np.save(path, np.random.default_rng(seed).integers(0, 256, (count, side, side), np.uint8))
    return Path(path)


def cli(*arguments):
    """Run a command in this process. A traceback fails the test."""
    return CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]
