import subprocess
import sys

import numpy as np
import pytest
import torch

from dxonnx.backends.batch_size import batch_size
from dxonnx.backends.onnx.gradients.torch_view import TorchGraph
from dxonnx.backends.onnx.runtime import Session
from dxonnx.inputs.image.space import ImageSpace
from tests.backends.onnx.graph.support import (
    backward,
    batched,
    dense,
    load,
    numbers,
    seeds,
    singly,
    tensors,
)
from tests.builders import proto, save

PIXELS = ImageSpace.pixels(6, 6, 3)
BODY = """c = Conv(t, w) [squash] a = Tanh(c) p = AveragePool<kernel_shape = [2, 2]>(a)
    f = Flatten(p) l = MatMul(f, last) y = Softmax(l)"""


def network(tmp_path, declared="float[1, 3, 6, 6]", **settings):
    text = f"g ({declared} x) => (y) {{ t = Cast<to = 1>(x) {BODY} }}"
    path = save(proto(text, w=(4, 3, 3, 3), last=(36, 3)), tmp_path)
    return load(path, PIXELS, **settings)


@pytest.mark.parametrize("scaled", [True, False])
def test_backward_matches_finite_differences_of_onnxruntime(tmp_path, scaled):
    head = network(tmp_path, mean=[0.4, 0.5, 0.6], std=[1, 2, 3], channel_order="bgr")
    random = np.random.default_rng(0)
    batch, neurons = seeds(PIXELS, 6).astype(np.float32), np.array([0, 3, 5, -1, 9, 12])
    d_scores, d_neurons = random.normal(size=(6, 3)), random.normal(size=6) * 10
    d_scores -= d_scores.mean(1, keepdims=True)  # verdicts are logits only up to a shift

    def chosen(inputs):
        activations = head.model.activations(inputs)
        values = activations.scaled if scaled else activations.raw
        return values[np.arange(6), neurons] * (neurons >= 0)

    def objective(inputs):
        return (singly(head, inputs) * d_scores).sum(1) + chosen(inputs) * d_neurons

    trace, step = head.gradient.forward(batch, neurons, scaled), random.normal(size=batch.shape)
    np.testing.assert_allclose(trace.neurons, chosen(batch), atol=1e-5)
    gradient = backward(trace, d_scores, d_neurons)
    expected = objective(batch + step / 2) - objective(batch - step / 2)
    np.testing.assert_allclose((gradient * step).sum((1, 2, 3)), expected, rtol=0.02, atol=1e-4)
    assert np.array_equal(backward(trace, d_scores, d_neurons), gradient)  # it can be asked again


@pytest.mark.parametrize(
    "declared",
    ["uint8[N, 3, 6, 6]", "float16[1, 3, 6, 6]", "double[N, 3, 6, 6]", "float[N, 3, H, W]"],
)
def test_input_types_and_dynamic_sizes(tmp_path, declared):
    head, batch = network(tmp_path, declared), seeds(PIXELS, 3) // 64
    trace = head.gradient.forward(batch)
    assert numbers(trace.answers).argmax(1).tolist() == singly(head, batch).argmax(1).tolist()
    assert backward(trace, np.eye(3)).any((1, 2, 3)).all()


def test_the_rough_view_of_an_int8_model_saturates_as_its_folded_relu_would(tmp_path, monkeypatch):
    monkeypatch.setattr("dxonnx.backends.network._LARGE_BYTES", 0)
    monkeypatch.setattr("dxonnx.backends.onnx.gradients.bfloat16.has_bfloat16", lambda _: True)
    text = """g (float[N, 3, 6, 6] x) => (y) {
        c = Conv(x, w) q = QuantizeLinear(c, step, zero) d = DequantizeLinear(q, step, zero)
        f = Flatten(d) y = MatMul(f, last) }"""
    last = np.ones((64, 2), np.float32) * np.float32([1, -1])  # so that a bias adds up
    model = proto(text, w=(4, 3, 3, 3), last=last, step=0.25, zero=np.uint8(0))
    head, batch = load(save(model, tmp_path), PIXELS, divide=255), seeds(PIXELS, 8)
    assert head.gradient.rough is not head.gradient
    errors = numbers(head.gradient.rough.forward(batch).answers) - singly(head, batch)
    assert abs(errors[:, 0].mean()) < 1  # half a step under each silent neuron would be 4


def test_the_weights_can_be_trained(tmp_path):
    gradient = network(tmp_path).gradient
    weights = gradient.module.weights()
    weights["last"].requires_grad_()
    gradient.roles(gradient.inputs(seeds(PIXELS, 3)))["scores"][:, 1].sum().backward()
    assert weights["last"].grad.any(0).tolist() == [False, True, False]


def test_any_failure_in_torch_is_a_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(TorchGraph, "forward", lambda *_: 1 / 0)
    head = network(tmp_path)
    assert head.gradient is None
    assert head.no_gradient_reason == "it fails in torch: division by zero"


def test_a_tree_has_scores_but_no_layers_or_gradient(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "dxonnx.backends.onnx.gradients", None)  # it imports torch
    text = """g (float[N, 2] x) => (label, y) { label, y = ai.onnx.ml.TreeEnsembleClassifier<
        nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [0, 0, 0],
        nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.0, 0.0, 0.0],
        nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0],
        class_treeids = [0, 0], class_nodeids = [1, 2], class_ids = [0, 2],
        class_weights = [1.0, 1.0], classlabels_int64s = [0, 1, 2]>(x)
    }"""
    head, batch = load(save(proto(text), tmp_path), tensors(2)), np.float32([[-1, 0], [1, 0]])
    assert batched(head, batch).argmax(1).tolist() == [0, 2]
    assert head.model.activations(batch).scaled.shape == (2, 0)
    assert head.gradient is None
    assert head.unsupported_operators == ("ai.onnx.ml.TreeEnsembleClassifier",)


def test_torch_running_out_of_memory_is_a_memory_error(tmp_path, monkeypatch):
    gradient = network(tmp_path).gradient
    monkeypatch.setattr(TorchGraph, "forward", lambda *_: torch.empty(2**60))
    with pytest.raises(MemoryError):
        gradient.forward(seeds(PIXELS, 2))


def test_onnxruntime_running_out_of_memory_is_a_memory_error(tmp_path):
    text = """g (float[N, 1] x) => (y) {
        n = Cast<to = 7>(x) s = Reshape(n, flat) a = Abs(s) c = ConstantOfShape(a)
        m = ReduceSum(c) y = Add(x, m)
    }"""
    head = load(save(proto(text, flat=[-1]), tmp_path), tensors(1))
    with pytest.raises(MemoryError):
        singly(head, np.float32([[2**58]]))


def test_batches_halve_when_memory_runs_out(tmp_path, monkeypatch):
    head, batch, run = network(tmp_path), seeds(PIXELS, 21), Session.run
    expected = batched(head, batch), head.model.activations(batch).raw

    def cramped(session, feeds, outputs=None):
        if len(feeds["x"]) > 3:
            raise MemoryError
        return run(session, feeds, outputs)

    monkeypatch.setattr(Session, "run", cramped)
    np.testing.assert_allclose(batched(head, batch), expected[0], atol=1e-5)
    np.testing.assert_allclose(head.model.activations(batch).raw, expected[1], atol=1e-5)


def test_the_batch_size_follows_the_models_size():
    assert [batch_size(size) for size in (10**3, 2**22, 10**13)] == [256, 32, 1]
    assert batch_size(2**27, gpu_memory=2**36) == 32


def test_torch_is_imported_for_the_gradient_alone_and_leaves_no_trace(tmp_path):
    code = f"""
import gc, importlib.util, sys, pathlib
from dxonnx.backends.environment import environment
from tests.backends.onnx.graph.support import load, seeds, tensors
head = load(pathlib.Path({str(save(dense(), tmp_path))!r}), tensors(6), device="auto")
for view in head.verdict, head.answers, head.model.activations, head.model.layer_outputs:
    view(seeds(head.model.space, 2))
print("torch" in environment()["versions"], "torch" in sys.modules)
print(head.gradient.batching, gc.isenabled(), gc.get_freeze_count(), "torchvision" in sys.modules)
print(importlib.util.find_spec("torchvision").has_location)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("True False\nnative True 0 False\nTrue\n", "")
