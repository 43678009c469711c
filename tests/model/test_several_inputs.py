"""A graph with several free inputs, all fed from one seed by an encoder."""

import numpy as np
import pytest

from dxonnx.backends.onnx.gradients import build
from dxonnx.portable.encoders.base import Encoder
from tests.backends.onnx.graph.support import (
    backward,
    batched,
    in_torch,
    load,
    seeds,
    singly,
    tensors,
)
from tests.builders import proto, save, with_input

SPACE = tensors(6)
BATCH = seeds(SPACE, 7)
V, U, W, BIAS = (
    np.random.default_rng(size).normal(size=size).astype(np.float32)
    for size in [(4, 5), (2, 5), (5, 3), (3,)]
)
BODY = """p = MatMul(left, v) q = MatMul(right, u) s = Add(p, q) h = Tanh(s) z = MatMul(h, w)
    k = Cast<to = 1>(sign) e = Mul(k, bias) t = Add(z, e)"""
PLAIN = "y = Mul(t, held)"
# Always the first branch, but chosen by a value of the whole batch.
BRANCH = """most = ReduceMax<keepdims = 0>(h) c = Less(most, two) y = If(c) <
    then_branch = a () => (float[N, 3] m) { m = Mul(t, held) },
    else_branch = b () => (float[N, 3] n) { n = Neg(t) }>"""


class Split(Encoder):
    """Two inputs that carry a gradient and one that does not, in another order than the graph's."""

    name = "split"
    differentiable = ("right", "left")

    def __call__(self, batch):
        sign = (batch[:, :1] > 0).astype(np.int64)
        return {"right": 3 * batch[:, 4:], "sign": sign, "left": batch[:, :4].copy()}

    def pullback(self, gradients):
        return np.hstack([gradients["left"], 3 * gradients["right"]])


def hidden(batch):
    return np.tanh(batch[:, :4] @ V + 3 * batch[:, 4:] @ U)


@pytest.mark.parametrize(
    ("side", "ending", "batching"),
    [
        ("N", PLAIN, "native"),
        (1, PLAIN, "rewritten"),
        (3, PLAIN, "rewritten"),
        (None, PLAIN, "rewritten"),
        ("N", BRANCH, "loop"),
    ],
    ids=["dynamic", "batch of 1", "batch of 3", "no batch axis", "control flow"],
)
def test_every_view_feeds_each_input_by_its_name(tmp_path, monkeypatch, side, ending, batching):
    monkeypatch.setattr(
        "dxonnx.backends.onnx.runtime.network.crashes", lambda *_: False
    )  # spares a process
    encoder = Split({})
    encoder.batched = side is not None
    with_input(monkeypatch, "tensor", encoder=lambda *_: encoder)
    first = f"{side}, " if side else ""
    inputs = f"int64[{first}1] sign, float[{first}4] left, float[1] held, float[{first}2] right"
    model = proto(f"g ({inputs}) => (y) {{ {BODY} {ending} }}", v=V, u=U, w=W, bias=BIAS, two=2.0)
    head = load(save(model, tmp_path), SPACE, fixed_inputs={"held": 2})

    assert head.batching == batching
    expected = 2 * (hidden(BATCH) @ W + BIAS * (BATCH[:, :1] > 0))
    for view in singly, batched:
        np.testing.assert_allclose(view(head, BATCH), expected, atol=1e-4)

    assert [layer.size for layer in head.model.layers][:2] == [5, 3]
    np.testing.assert_allclose(head.model.activations(BATCH).raw[:, :5], hidden(BATCH), atol=1e-5)
    np.testing.assert_allclose(head.model.layer_outputs(BATCH)[0][..., 0], hidden(BATCH), atol=1e-5)

    if ending is BRANCH:
        assert "If" in head.no_gradient_reason
        return
    by_hidden = 2 * W[:, 1] * (1 - hidden(BATCH) ** 2)
    gradient = head.gradient
    assert gradient.batching == batching
    twins = list(build._twins(head.model.network, ["y"], "cpu", batch_first=True))
    assert [each.batching for each in twins[-2:]] == ["vmap", "loop"]
    for twin in twins:
        gradient._twin = twin
        np.testing.assert_allclose(in_torch(head, BATCH), expected, atol=1e-4)
        slope = backward(gradient.forward(BATCH), np.tile([0, 1, 0], (len(BATCH), 1)))
        np.testing.assert_allclose(slope, by_hidden @ np.vstack([V, 3 * U]).T, atol=1e-4)


def test_an_encoder_with_no_pullback_leaves_the_answers(tmp_path, monkeypatch):
    monkeypatch.setattr(Split, "differentiable", ())
    with_input(monkeypatch, "tensor", encoder=lambda *_: Split({}))
    text = f"g (float[N, 4] left, float[N, 2] right, int64[N, 1] sign) => (z) {{ {BODY} }}"
    head = load(save(proto(text, v=V, u=U, w=W, bias=BIAS), tmp_path), SPACE)
    np.testing.assert_allclose(batched(head, BATCH), hidden(BATCH) @ W, atol=1e-4)
    assert "not a differentiable function of the seeds" in head.no_gradient_reason
