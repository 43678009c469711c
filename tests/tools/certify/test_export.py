import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import dxonnx
from dxonnx.portable.encoders.affine import Affine
from dxonnx.store.reader import RunFolder
from dxonnx.tools.certify.nodes import Nodes, encoded_noise
from tests.builders import classifier, linear, proto, save, session

SAMPLES = 1500
SPLIT = np.float32([[0, 3], [0, 4]])
ROWS = np.float32([[0.3, 0.4], [-0.6, -0.8], [0.1, 0.2]])


def assert_votes_match(model, seeds, sigma, folder):
    file = folder / "out" / "noisy.onnx"
    result = dxonnx.certify(
        model, seeds=seeds, out=folder / "out", sigma=sigma, samples=SAMPLES, export=file
    )
    onnx.checker.check_model(file)
    steps = RunFolder(folder / "out").manifest.models[0].preprocess
    onnxruntime.set_seed(0)
    fed, opened = Affine(steps | {"dtype": "float32"})(seeds), session(file)
    (votes,), found = opened.run(None, fed), result["certificates"]
    shares = np.array([each["votes"] / SAMPLES for each in found])
    assert shares.min() < 0.9  # or noise of any smaller size would do
    assert votes.max(axis=1) == pytest.approx(shares, abs=0.06)
    assert all(c["class"] in (None, row.argmax()) for c, row in zip(found, votes, strict=True))
    assert not np.array_equal(opened.run(None, fed)[0], votes)
    return result


def test_images_that_are_resized_and_scaled(tmp_path):
    model = {"path": classifier(tmp_path / "m.onnx", 0), "resize": [8, 8], "std": [0.5]}
    seeds = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), np.uint8)
    assert_votes_match(model, seeds, 200, tmp_path)


@pytest.mark.parametrize(
    ("graph", "opset"),
    [
        ("(float[N, 2] x) => (float[N, 2] y) { y = MatMul(x, w) }", 8),
        ("(float[3, 2] x) => (float[3, 2] y) { y = MatMul(x, w) }", 22),
        ("(float[2] x) => (float[2] y) { y = MatMul(x, w) }", 17),
        ("(float[N, 2] x) => (float[N, 1] y) { z = MatMul(x, one)  y = Sigmoid(z) }", 17),
        (
            "(float[N, 2] x) => (int64[N] label, float[N, 2] probabilities) { z = MatMul(x, w) "
            "probabilities = Softmax(z)  label = ArgMax<axis = 1, keepdims = 0>(z) }",
            17,
        ),
    ],
)
def test_forms_of_model(tmp_path, graph, opset):
    model = save(proto(f"m {graph}", opset, w=SPLIT, one=SPLIT[:, 1:]), tmp_path)
    assert_votes_match(model, ROWS, 1, tmp_path)


def test_an_integer_input_is_rounded_after_the_noise_and_that_is_stated(tmp_path):
    text = """m (uint8[N, 1, 4, 4] x) => (float[N, 2] y) {
        real = Cast<to = 1>(x)  flat = Flatten(real)  y = Gemm(flat, w, b) }"""
    weights = np.float32([[0, 1]] * 16)
    model = save(proto(text, w=weights, b=np.float32([400, 0])), tmp_path)
    seeds = np.stack([np.full((4, 4, 1), level, np.uint8) for level in (0, 12, 255)])
    result = assert_votes_match(model, seeds, 50, tmp_path)
    assert "rounding to that type after the noise" in result["claim"]


@pytest.mark.parametrize(
    ("shape", "keys"),
    [
        ((6, 9, 3), {"to_grey": True, "resize_crop": [[4, 1, 3], [9, 2, 5]], "shape": [1, 3, 5]}),
        ((4, 4, 1), {"to_rgb": True, "pad": [[1, 0], [0, 2]], "shape": [3, 5, 6]}),
        ((4, 4, 3), {"bgr": True, "std": [[[1]], [[2]], [[4]]], "shape": [3, 4, 4]}),
    ],
)
def test_the_noise_goes_through_the_preprocessing(shape, keys):
    steps = dict.fromkeys(("to_grey", "to_rgb", "bgr", "std")) | {
        "resize_crop": [[side, 0, side] for side in shape[:2]],
        **{"input": "x", "batched": True, "channels_first": True, "interpolation": "bicubic"},
        **{"divide": 255.0, "mean": [0.5], "fill": 114},
        **{"dtype": "float32", "arithmetic": "float32"},
    }
    steps, add = steps | keys, Nodes("n")
    names = add.prefix + "0", encoded_noise(add, 30, shape, steps)
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
    graph = helper.make_graph(add.nodes, "noise", [], outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7)
    drawn, encoded = session(model).run(None, {})
    noisy, clean = (Affine(steps)(each * drawn)["x"][0] for each in (30, 0))
    assert encoded == pytest.approx(noisy - clean, abs=1e-5)


def test_it_never_overwrites_and_needs_a_graph(tmp_path):
    model, given = linear(tmp_path / "m.onnx", SPLIT), {"seeds": ROWS, "sigma": 1}
    with pytest.raises(dxonnx.DxonnxError, match="already exists; choose another --export"):
        dxonnx.certify(model, out=tmp_path / "a", export=model, **given)
    with pytest.raises(dxonnx.DxonnxError, match="--export needs an ONNX graph"):
        dxonnx.certify(lambda x: x @ SPLIT, out=tmp_path / "b", export=tmp_path / "n.onnx", **given)
