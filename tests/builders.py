"""Small models and seeds whose right answers are known, and ways to run them and the commands."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from typer.testing import CliRunner

import dxonnx
from dxonnx.cli import app
from dxonnx.inputs.registry import INPUTS
from dxonnx.kinds.registry import KINDS

EXAMPLES = Path(dxonnx.__file__).parent / "examples"
SIDE = 8


def proto(text, opset=17, ml_opset=1, **weights):
    """A tuple among `weights` is the shape of random values; anything else is the value."""
    imports = f'"": {opset}, "ai.onnx.ml": {ml_opset}, "com.microsoft": 1, "vendor": 1'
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
    onnx.save(from_nodes(nodes, weights, input_shape, [tensor("y", *output_shape)]), path)
    return Path(path)


def _hidden_layer(seed, shape, width, spread, activation):
    """The nodes and weights from `x` to `hidden`, and a function that draws further weights."""
    shared, own = np.random.default_rng(0), np.random.default_rng([1, seed])

    def weight(*size):
        return (shared.normal(size=size) + spread * own.normal(size=size)) * 2 / size[0] ** 0.5

    first = weight(int(np.prod(shape)), width)
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w1", "b1"], ["dense"]),
        helper.make_node(activation, ["dense"], ["hidden"]),
    ]
    return nodes, {"w1": first, "b1": -first.sum(0) / 2}, weight


def classifier(path, seed, shape=(1, SIDE, SIDE), outputs=3, spread=0.3, hidden=16, tail=None):
    """A two-layer network. All of one shape share their weights, but for `spread` of noise.

    `tail` names a last operator, such as Softmax.
    """
    nodes, weights, weight = _hidden_layer(seed, shape, hidden, spread, "Relu")
    weights["w2"] = weight(hidden, outputs)
    nodes += [
        helper.make_node("MatMul", ["hidden", "w2"], ["scores"]),
        helper.make_node(tail or "Identity", ["scores"], ["y"]),
    ]
    return save_graph(path, nodes, weights, ["N", *shape], ["N", outputs])


def network(path, seed, heads, shape=(6,), spread=0.15, names=None):
    """Like `classifier`, with any number of heads. `heads` maps an output's name to its width and
    its last operators. A width of `None` exposes the hidden layer. `names` are of the classes."""
    nodes, weights, weight = _hidden_layer(seed, shape, 16, spread, "Tanh")
    weights["half"], outputs = 0.5, []
    for name, (width, *tail) in heads.items():
        last = "hidden"
        if width is not None:
            weights[f"{name}.w"], last = weight(16, width), f"{name}.raw"
            nodes.append(helper.make_node("MatMul", ["hidden", f"{name}.w"], [last]))
        for step in tail:
            inputs = [last, "half"] if step == "Greater" else [last]
            keys, last = {"to": TensorProto.INT64} if step == "Cast" else {}, f"{name}.{step}"
            nodes.append(helper.make_node(step, inputs, [last], **keys))
        nodes.append(helper.make_node("Identity", [last], [name]))
        kind = TensorProto.INT64 if "Cast" in tail else TensorProto.FLOAT
        outputs.append(tensor(name, "N", width or 16, kind=kind))
    model = from_nodes(nodes, weights, ["N", *shape], outputs)
    helper.set_model_props(model, {"names": ",".join(names)} if names else {})
    onnx.save(model, path)
    return path


def linear(path, weights, bias=0.0, shape=None, last=None):
    """`last(x @ weights + bias)`, for rows of a table or, flattened, for inputs of this `shape`."""
    columns, outputs = np.shape(weights)
    nodes = [helper.make_node("Flatten", ["x"], ["flat"])] if shape else []
    first, product = "flat" if shape else "x", "z" if last else "y"
    nodes += [helper.make_node("Gemm", [first, "w", "b"], [product])]
    nodes += [helper.make_node(last, ["z"], ["y"])] if last else []
    constants = {"w": weights, "b": np.broadcast_to(bias, outputs)}
    return save_graph(path, nodes, constants, ["N", *(shape or [columns])], ["N", outputs])


def with_heads(path, **heads):
    """Each head is `last(x @ weights)`, from its `(weights, last)`."""
    nodes, outputs, constants = [], [], {}
    for name, (weights, last) in heads.items():
        nodes += [
            helper.make_node("MatMul", ["x", f"{name}_w"], [f"{name}_z"]),
            helper.make_node(last, [f"{name}_z"], [name]),
        ]
        outputs.append(tensor(name, "N", weights.shape[1]))
        constants[f"{name}_w"] = weights
    onnx.save(from_nodes(nodes, constants, ["N", len(weights)], outputs), path)
    return path


def saved(path, array):
    np.save(path, array)
    return path


def images(path, count, side=SIDE, seed=0):
    np.save(path, np.random.default_rng(seed).integers(0, 256, (count, side, side), np.uint8))
    return Path(path)


def session(model, optimised=True):
    """An onnxruntime session of a proto or a file, with which tests check dxonnx from outside."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def predict(model, inputs):
    """The first output, by onnxruntime alone and one input at a time."""
    opened = session(model)
    feed = opened.get_inputs()[0]
    rows = np.asarray(inputs, np.float16 if "float16" in feed.type else np.float32)
    return np.concatenate([opened.run(None, {feed.name: row[None]})[0] for row in rows])


def cli(*arguments):
    """Run a command in this process. A traceback fails the test."""
    return CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def with_input(monkeypatch, name, **parts):
    """Replace parts of the record of a kind of input, for one test."""
    monkeypatch.setitem(INPUTS, name, replace(INPUTS[name], **parts))


def with_kind(monkeypatch, name, **parts):
    """Replace parts of the record of a kind of answer, for one test."""
    monkeypatch.setitem(KINDS, name, replace(KINDS[name], **parts))
