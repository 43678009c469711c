"""Tiny networks with any number of heads on one hidden layer."""

import numpy as np
import onnx
from onnx import TensorProto, helper

import dxonnx
from tests.builders import from_nodes

IMAGE, ROW = (1, 8, 8), (6,)
FLAGS = ("Sigmoid", "Greater", "Cast")


def network(path, seed, heads, shape=ROW, spread=0.15, names=None):
    """`heads` maps an output's name to its width and its last operators. Networks share their
    weights, but for `spread` of noise. The name "hidden" exposes the hidden layer."""
    shared, own = np.random.default_rng(0), np.random.default_rng([1, seed])

    def weight(*size):
        return (shared.normal(size=size) + spread * own.normal(size=size)) * 2 / size[0] ** 0.5

    first = weight(int(np.prod(shape)), 16)
    weights = {"w": first, "b": -first.sum(0) / 2, "half": 0.5}
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w", "b"], ["dense"]),
        helper.make_node("Tanh", ["dense"], ["inner"]),
    ]
    outputs = []
    for name, (width, *tail) in heads.items():
        last = "inner"
        if width is not None:
            weights[f"{name}.w"], last = weight(16, width), f"{name}.raw"
            nodes.append(helper.make_node("MatMul", ["inner", f"{name}.w"], [last]))
        for step in tail:
            inputs = [last, "half"] if step == "Greater" else [last]
            keys, last = {"to": TensorProto.INT64} if step == "Cast" else {}, f"{name}.{step}"
            nodes.append(helper.make_node(step, inputs, [last], **keys))
        nodes.append(helper.make_node("Identity", [last], [name]))
        kind = TensorProto.INT64 if "Cast" in tail else TensorProto.FLOAT
        outputs.append(helper.make_tensor_value_info(name, kind, ["N", width or 16]))
    return save(path, nodes, weights, shape, outputs, names)


def save(path, nodes, weights, shape, outputs, names=None):
    model = from_nodes(nodes, weights, ["N", *shape], outputs)
    helper.set_model_props(model, {"names": ",".join(names)} if names else {})
    onnx.save(model, path)
    return path


def pair(folder, heads, count=2, **keys):
    return [network(folder / f"{'abc'[at]}.onnx", at, heads, **keys) for at in range(count)]


def seeds(folder, shape=ROW, count=12):
    rng = np.random.default_rng(0)
    rows = rng.random((count, *shape), np.float32)
    np.save(folder / "seeds.npy", rows if shape == ROW else (rows[:, 0] * 255).astype(np.uint8))
    return folder / "seeds.npy"


def audit(folder, models, oracle=None, shape=ROW, labels=None, **search):
    settings = {"oracle": oracle or {}, "search": {"device": "cpu", **search}}
    if labels:
        settings["seeds"] = {"labels": labels}
    return dxonnx.run(models, seeds=seeds(folder, shape), out=folder / "run", settings=settings)
