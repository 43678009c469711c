"""Bounds must contain what the circuit computes at every layer, and what the runtime answers."""

import numpy as np
import pytest
import torch

from dxonnx.tools.prove import bounds
from dxonnx.tools.prove.bounds import Net, Pass
from dxonnx.tools.prove.circuit import Circuit, NotCovered
from dxonnx.tools.prove.clock import Deadline
from dxonnx.tools.prove.lowering import lowered
from dxonnx.tools.prove.ranges import outputs_at, ranges_of
from tests.builders import proto, save
from tests.loading import load_all

RANDOM = np.random.default_rng(0)
SEEDS = RANDOM.integers(0, 256, (4, 6, 6, 3), np.uint8)
POSITIVE = np.float32([0.5, 1, 2, 3])
QUANTISERS = {"s": 0.02, "z": np.uint8(100), "ws": 0.01, "wz": np.uint8(128), "os": 0.05}
KERNEL = RANDOM.integers(90, 166, (4, 3, 3, 3), np.uint8)

# Each makes `t` from `x`.
BODIES = {
    "convolutions": (
        """a = Conv<pads=[1,0,2,1], strides=[2,1]>(x, k, b)  r = Relu(a)
        t = Conv<group=2, dilations=[1,2]>(r, k2)""",
        {"k": (4, 3, 3, 3), "b": (4,), "k2": (6, 2, 2, 2)},
    ),
    "automatic padding": (
        """a = Conv<auto_pad="SAME_LOWER">(x, k)  r = LeakyRelu<alpha=0.2>(a)
        t = MaxPool<auto_pad="SAME_UPPER", kernel_shape=[3,3], strides=[2,2]>(r)""",
        {"k": (2, 3, 2, 2)},
    ),
    "pooling": (
        """a = Conv(x, k)  m = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(a)
        p = AveragePool<kernel_shape=[2,2], pads=[1,1,0,0]>(m)
        q = AveragePool<kernel_shape=[2,2], pads=[0,0,1,1], count_include_pad=1>(p)
        g = GlobalMaxPool(q)  h = GlobalAveragePool(a)  t = Sub(g, h)""",
        {"k": (4, 3, 2, 2)},
    ),
    "a residual block": (
        """a = Conv(x, k)  r = Relu(a)  c = Conv<pads=[1,1,1,1]>(r, k2)
        n = BatchNormalization(c, g, b, m, v)  s = Add(n, r)  u = Clip(s, low, high)
        t = ReduceMean<axes=[2]>(u)""",
        {"k": (4, 3, 3, 3), "k2": (4, 4, 3, 3), "g": (4,), "b": (4,), "m": (4,), "v": POSITIVE}
        | {"low": -0.5, "high": 1.0},
    ),
    "moves": (
        """p = Pad(x, pads, fill)  e = Pad<mode="reflect">(x, pads)  c = Concat<axis=1>(p, e)
        r = Transpose<perm=[0,3,1,2]>(c)  one, two = Split<axis=2>(r)  m = Max(one, two)
        g = Gather<axis=1>(m, picks)  d = Div(g, fill)  h = Mul(fill, d)  n = Neg(h)
        l = Clip(n, , fill)  t = Abs(l)""",
        {"pads": np.int64([0, 0, 1, 0, 0, 0, 0, 2]), "fill": -0.3, "picks": np.int64([3, -1])},
    ),
    "dense layers": (
        """s = Shape<end=1>(x)  to = Concat<axis=0>(s, rest)  f = Reshape(x, to)
        a = Gemm<transB=1, alpha=0.5, beta=2.0>(f, w1, b)  r = PRelu(a, b)
        c = MatMul(r, w2)  d = Relu(c)  e = MatMul(d, w2)  t = Min(e, b)""",
        {"rest": np.int64([-1]), "w1": (8, 108), "b": (8,), "w2": (8, 8)},
    ),
    "weights on the left": (
        """f = Flatten(x)  c = Transpose(f)  a = MatMul(w1, c)  r = Relu(a)  e = MatMul(w2, r)
        t = Transpose(e)""",
        {"w1": (8, 108), "w2": (5, 8)},
    ),
    "quantisers": (
        """q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
        k = DequantizeLinear(kq, ws, wz)  a = Conv(d, k)
        o = QuantizeLinear(a, os, z)  t = DequantizeLinear(o, os, z)""",
        QUANTISERS | {"kq": KERNEL},
    ),
    "integer kernels": (
        """q = QuantizeLinear(x, s, z)  a = QLinearConv(q, s, z, kq, ws, wz, os, z, b)
        m = MaxPool<kernel_shape=[2,2]>(a)  t = DequantizeLinear(m, os, z)""",
        QUANTISERS | {"kq": KERNEL, "b": np.int32([4000, -9000, 0, 700])},
    ),
    "float16": (
        "h = Cast<to=10>(x)  a = Conv(h, k)  r = Relu(a)  t = Cast<to=1>(r)",
        {"k": RANDOM.normal(size=(2, 3, 3, 3)).astype(np.float16)},
    ),
}
COARSE = {"quantisers": 0.3, "integer kernels": 0.6, "float16": 0.2}


def built(folder, body, weights, seeds=SEEDS, **entry):
    text = f"g (float[N,3,6,6] x) => (float[N,M] y) {{ {body}  y = Flatten(t) }}"
    path = save(proto(text, **weights), folder)
    entry = {"path": path, "divide": 255, "mean": [0.4, 0.5, 0.6], "std": [0.5, 0.4, 0.3]} | entry
    _, (model,) = load_all([{"exact_int8": True} | entry], seeds)
    circuit = Circuit(seeds.shape[1:])
    circuit.layer(lowered(circuit, model, "y").logits)
    return model, Net(circuit)


def flat(inputs):
    return torch.tensor(inputs.reshape(len(inputs), -1), dtype=torch.float64)


def check_contains(model, net, seed, widest):
    low, high = (np.clip(seed.astype(int) + eps, 0, 255) for eps in (-12, 12))
    corners = np.where(RANDOM.random((40, *seed.shape)) < 0.5, low, high)
    inputs = np.concatenate([corners, RANDOM.integers(low, high + 1, corners.shape)])
    real = torch.tensor(np.concatenate([each["y"] for each in model.run(inputs.astype(np.uint8))]))

    least, most = outputs_at(net, flat(inputs[::8]), Deadline(60))
    assert ((least <= real[::8]) & (real[::8] <= most)).all()
    assert (most - least).max() < widest

    box = ranges_of(net, flat(low[None]), flat(high[None]), Deadline(60), steps=4)
    for at, values in net.values(flat(inputs)).items():
        assert ((box.low[at] <= values) & (values <= box.high[at])).all()
    rows = torch.tensor(RANDOM.normal(size=(1, 16, real.shape[1])))
    slopes = {at: torch.tensor(RANDOM.random(box.low[at].shape)) for at in net.relus}
    assert (Pass(net, box, net.last, rows, slopes).bound <= real.double() @ rows[0].T).all()


@pytest.mark.parametrize("name", BODIES)
def test_bounds_contain_every_layer_and_the_runtime(tmp_path, name):
    check_contains(*built(tmp_path, *BODIES[name]), SEEDS[0], COARSE.get(name, 0.01))


@pytest.mark.parametrize("name", ["pooling", "a residual block", "moves"])
def test_sparse_layers_get_the_same_bounds(tmp_path, monkeypatch, name):
    _, net = built(tmp_path, *BODIES[name])
    low, high = flat(SEEDS[:1]) - 9, flat(SEEDS[:1]) + 9
    dense = ranges_of(net, low, high, Deadline(60))
    monkeypatch.setattr(bounds, "_SMALL", 0)
    monkeypatch.setattr(bounds, "_DENSE_SHARE", 2)
    monkeypatch.setattr(bounds, "_LOCAL_SHARE", 1)
    assert net.is_local(net.last)
    thin = ranges_of(Net(net.circuit), low, high, Deadline(60))
    torch.testing.assert_close((thin.low, thin.high), (dense.low, dense.high))


@pytest.mark.parametrize("shape", [(9, 11, 3), (6, 6, 1)])
def test_bounds_include_resizing_and_channels(tmp_path, shape):
    seeds = RANDOM.integers(0, 256, (4, *shape), np.uint8)
    check_contains(*built(tmp_path, *BODIES["convolutions"], seeds), seeds[0], 0.01)


@pytest.mark.parametrize(
    ("body", "weights", "reason"),
    [
        ("a = Tanh(x)  t = Erf(a)", {}, "operators Erf, Tanh"),
        ("t = Mul(x, x)", {}, "Mul where two operands depend on the input"),
        ("a = Sigmoid(x)  t = Neg(a)", {}, "Sigmoid only as the last one"),
        ("a = Cast<to=6>(x)  t = Cast<to=1>(a)", {}, "Cast to int32"),
        ("r = RandomUniform<shape=[1]>()  t = Add(x, r)", {}, "RandomUniform"),
        (
            "q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  t = Conv(d, k)",
            {"s": 0.02, "z": np.uint8(100), "k": (2, 3, 3, 3)},
            "float and quantised operands",
        ),
    ],
)
def test_what_is_not_covered_is_named(tmp_path, body, weights, reason):
    with pytest.raises(NotCovered, match=reason):
        built(tmp_path, body, weights)
