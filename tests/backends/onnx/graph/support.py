"""Small ONNX models, written in ONNX's text syntax."""

import numpy as np

from dxonnx.backends.registry import open_model
from dxonnx.core.config import Config, ModelConfig
from dxonnx.inputs.tensor.space import TensorSpace
from dxonnx.portable.arrays import pack
from dxonnx.setup.assembly import assemble
from dxonnx.setup.loading import load_model
from tests.builders import proto


def dense(classes=3, features=6):
    text = f"g (float[N, {features}] x) => (float[N, {classes}] y) {{ y = MatMul(x, w) }}"
    return proto(text, w=(features, classes))


def tensors(*shape):
    low, high = np.array(-1, np.float32), np.array(1, np.float32)
    return TensorSpace(shape, np.dtype(np.float32), low, high, np.array(False))


def seeds(space, count, seed=0):
    shares = np.random.default_rng(seed).random((count, *space.shape))
    return space.snap(space.low + shares * (space.high - space.low))


def model_of(path, space, samples=None, device="cpu", **settings):
    config = ModelConfig(path=path, **settings)
    samples = seeds(space, 2, seed=9) if samples is None else samples
    return load_model(open_model(path), config, path.stem, space, samples, device=device)


def load(path, space, *, kind="argmax", **settings):
    """The only head of a model, as the oracle of this kind reads it."""
    model = model_of(path, space, **settings)
    rule = {"kind": kind} | ({"tolerance": 1} if kind == "distance" else {})
    (ensemble,) = assemble(Config(models=[model.config], oracle=rule), [model], [])
    return ensemble.heads[0]


def numbers(answers):
    """The scores or values of answers that have no other role."""
    (role,) = answers.dtype.names
    return answers[role]


def singly(head, batch):
    return numbers(head.verdict(batch))


def batched(head, batch):
    return numbers(head.answers(batch))


def in_torch(head, batch):
    return numbers(head.gradient.forward(batch).answers)


def backward(trace, weights, by_neurons=None):
    (role,) = trace.answers.dtype.names
    return trace.backward(pack(**{role: np.asarray(weights, float)}), by_neurons)
