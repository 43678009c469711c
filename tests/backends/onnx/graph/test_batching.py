"""Each graph works for one input only, and must really batch, in onnxruntime and in torch."""

import numpy as np
import pytest

from tests.backends.onnx.graph.support import batched, in_torch, load, seeds, singly, tensors
from tests.builders import proto, save

SPACE = tensors(4, 6)

CASES = {
    "constant reshape": ("a = Reshape(x, s) y = MatMul(a, w)", {"s": [1, 24], "w": (24, 3)}),
    "allowzero": ("y = Reshape<allowzero = 1>(x, s)", {"s": [1, 24]}),
    "squeeze all": ("a = Squeeze(x) y = ReduceMax<axes = [0], keepdims = 0>(a)", {}),
    "own mean": ("m = ReduceMean<keepdims = 0>(x) a = Sub(x, m) y = Flatten(a)", {}),
    "class token": ("a = Concat<axis = 1>(t, x) y = ReduceSum(a, k)", {"t": (1, 1, 6), "k": [1]}),
    "first axis": (
        """a = Transpose<perm = [2, 0, 1]>(x) b = Softmax<axis = 0>(a)
        c, d = Split<axis = 0>(b) e = Concat<axis = 0>(d, t, c)
        f = Slice(e, one, six) g = Gather(f, i) y = Flatten<axis = 0>(g)""",
        {"t": (1, 1, 4), "one": [1], "six": [6], "i": [0, 2, 4]},
    ),
    "attention": (
        """q = Reshape(x, s) k = Transpose<perm = [0, 2, 1]>(q) a = MatMul(q, k) m = Add(a, mask)
        p = Softmax(m) o = MatMul(p, q) y = Reshape(o, flat)""",
        {"s": [2, 4, 3], "mask": (2, 4, 4), "flat": [1, -1]},
    ),
    "weights first": ("a = Reshape(x, s) y = MatMul(w, a)", {"s": [24], "w": (3, 24)}),
    "transposed gemm": (
        "a = Reshape(x, s) y = Gemm<transA = 1>(a, w, b)",
        {"s": [24, 1], "w": (24, 3), "b": (3,)},
    ),
    "gemm with weights first": (
        "a = Flatten(x) y = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(w, a, b)",
        {"w": (3, 24), "b": (3, 1)},
    ),
    "shape arithmetic": (
        """s = Shape<start = 1>(x) n = ReduceProd(s) t = Concat<axis = 0>(one, n)
        y = Reshape(x, t)""",
        {"one": [1]},
    ),
    "expand": ("a = Expand(x, s) y = Reshape(a, flat)", {"s": [2, 4, 6], "flat": [-1]}),
    "resize to sizes": (
        'a = Resize<mode = "nearest">(x, , , s) y = Flatten(a)',
        {"s": [1, 4, 12]},
    ),
    "pad the first axis": (
        "a = Squeeze(x) b = Pad(a, p) c = Tile(b, r) y = Flatten<axis = 0>(c)",
        {"p": [1, 0, 0, 2], "r": [2, 1]},
    ),
    "einsum": (
        'a = Squeeze(x) b = Einsum<equation = "tf,fc->ct">(a, w) y = Flatten<axis = 0>(b)',
        {"w": (6, 2)},
    ),
    "two-way lstm": (
        """a = Transpose<perm = [1, 0, 2]>(x)
        all, h = LSTM<hidden_size = 3, direction = "bidirectional">(a, w, r, , , h0, h0)
        b = Reshape(all, flat) c = Reshape(h, flat) y = Concat<axis = 1>(b, c)""",
        {"w": (2, 12, 6), "r": (2, 12, 3), "h0": (2, 1, 3), "flat": [1, -1]},
    ),
}


def assert_views_agree(head, count):
    batch = seeds(head.model.space, count)
    expected = singly(head, batch)
    np.testing.assert_allclose(batched(head, batch), expected, atol=1e-4)
    assert head.gradient, head.no_gradient_reason
    np.testing.assert_allclose(in_torch(head, batch), expected, atol=1e-4)
    each = np.concatenate([head.model.activations(row[None]).raw for row in batch[:3]])
    np.testing.assert_allclose(head.model.activations(batch).raw[:3], each, atol=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_a_fixed_batch_is_rewritten(tmp_path, case):
    body, weights = CASES[case]
    model = proto(f"g (float[1, 4, 6] x) => (y) {{ {body} }}", **weights)
    loaded = load(save(model, tmp_path), SPACE, kind="distance")
    assert_views_agree(loaded, 128 if case == "constant reshape" else 7)
    assert (loaded.batching, loaded.gradient.batching) == ("rewritten", "rewritten")


@pytest.mark.parametrize(
    "body",
    [
        "a = Reshape(x, s) y = MatMul(a, w)",
        "m = ReduceMax(x) b = Div(x, m) a = Flatten(b) y = MatMul(a, w)",
    ],
    ids=["relabelled", "rows mixed"],
)
def test_a_dynamic_axis_is_not_taken_on_trust(tmp_path, body):
    model = proto(f"g (float[N, 4, 6] x) => (float[N, 3] y) {{ {body} }}", s=[1, -1], w=(24, 3))
    loaded = load(save(model, tmp_path), SPACE, samples=seeds(SPACE, 1))
    assert_views_agree(loaded, 6)
    assert loaded.batching == "rewritten"


@pytest.mark.parametrize("count", [1, 3, 7])
def test_a_fixed_batch_above_one(tmp_path, count):
    text = """g (float[3, 4, 6] x) => (float[3, 2] y) {
        t = Transpose<perm = [1, 0, 2]>(x) m = MatMul(t, v) r = Relu(m)
        b = Transpose<perm = [1, 0, 2]>(r) a = Reshape(b, s) y = MatMul(a, w)
    }"""
    three = load(save(proto(text, v=(6, 5), s=[3, 20], w=(20, 2)), tmp_path), SPACE)
    twin = proto(text.replace("[3,", "[1,"), v=(6, 5), s=[1, 20], w=(20, 2))
    one, batch = load(save(twin, tmp_path, "one.onnx"), SPACE), seeds(SPACE, count)
    assert_views_agree(three, count)
    assert three.batching == "rewritten"
    np.testing.assert_allclose(singly(three, batch), singly(one, batch), atol=1e-5)
    np.testing.assert_allclose(
        three.model.activations(batch).raw, one.model.activations(batch).raw, atol=1e-5
    )
    for ours, theirs in zip(
        three.model.layer_outputs(batch), one.model.layer_outputs(batch), strict=True
    ):
        np.testing.assert_allclose(ours.mean(2), theirs.mean(2), atol=1e-5)


def test_no_batch_axis(tmp_path):
    text = """g (float[5] x) => (float[2] y) {
        a = MatMul(x, v) b = Add(a, c) r = Relu(b) y = MatMul(r, w)
    }"""
    loaded = load(save(proto(text, v=(5, 7), c=(7,), w=(7, 2)), tmp_path), tensors(5))
    assert_views_agree(loaded, 5)
    assert (loaded.batching, [layer.size for layer in loaded.model.layers]) == ("rewritten", [7, 2])


def test_dynamic_quantisation_is_never_batched(tmp_path):
    text = """g (float[N, 4, 6] x) => (float[N, 24] y) {
        q, s, z = DynamicQuantizeLinear(x) d = DequantizeLinear(q, s, z) y = Flatten(d)
    }"""
    loaded = load(save(proto(text), tmp_path), SPACE)
    batch = seeds(SPACE, 4) * np.float32([1, 0.1, 0.5, 0.01])[:, None, None]
    assert np.array_equal(batched(loaded, batch), singly(loaded, batch))
    np.testing.assert_allclose(in_torch(loaded, batch), singly(loaded, batch), atol=1e-6)
    assert "one scale from the whole batch" in loaded.no_batching_reason


def test_control_flow_runs_one_input_at_a_time(tmp_path):
    text = """g (float[N, 4, 6] x) => (float[N, 3] y) {
        f = Flatten(x) a = MatMul(f, w) m = ReduceMean<keepdims = 0>(x) c = Greater(m, zero)
        y = If(c) <
            then_branch = t () => (float[N, 3] u) { u = Neg(a) },
            else_branch = e () => (float[N, 3] v) { v = Identity(a) }>
    }"""
    loaded, batch = load(save(proto(text, w=(24, 3), zero=0.0), tmp_path), SPACE), seeds(SPACE, 9)
    assert np.array_equal(batched(loaded, batch), singly(loaded, batch))
    np.testing.assert_allclose(loaded.model.activations(batch).raw[:, -3:], singly(loaded, batch))
    assert loaded.batching == "loop"
    if loaded.gradient:
        assert_views_agree(loaded, 9)
    else:
        assert "If" in loaded.no_gradient_reason
