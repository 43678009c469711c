"""Steps and quantised operators: onnxruntime's values, with the gradient of their float twins."""

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from tests.backends.onnx.conversion.cases import MS
from tests.backends.onnx.conversion.graphs import (
    assert_matches,
    build,
    floats,
    gradient,
    integers,
    view_of,
)

SHAPE = (2, 3, 4, 5)
STEP = 0.05
CONSTANTS = {
    "s": STEP,
    "z": np.uint8(128),
    "w": integers(np.int8, 2, 3, 3, 3),
    "u": integers(np.uint8, 2, 3, 3, 3),
    "m": integers(np.int8, 5, 2),
    "ws": 0.002,
    "wz": np.int8(0),
    "per_filter": [0.002, 0.003],
    "zeros": np.int8([0, 0]),
    "bias": np.int32([300, -200]),
    "rows": [-1, 5],
    "fine": 1 / 256,
    "bottom": np.uint8(0),
    "yes": True,
}
POOL = "<kernel_shape=[2, 2]>"
FLOAT_M = "v = DequantizeLinear (m, ws, wz)"

# From the quantised input `q` to the quantised result `r`, and the same from `x` to `y` in floats.
TWINS = {
    "QDQ": ("r = Identity (q)", "y = Identity (x)"),
    "MaxPool": ("r = MaxPool <kernel_shape=[1, 1]> (q)", "y = Identity (x)"),
    "QLinearConv": (
        "r = QLinearConv <pads=[1, 1, 1, 1]> (q, s, z, w, per_filter, zeros, s, z, bias)",
        "v = DequantizeLinear <axis=0> (w, per_filter, zeros) y = Conv <pads=[1, 1, 1, 1]> (x, v)",
    ),
    "QLinearMatMul": (
        "r = QLinearMatMul (q, s, z, m, ws, wz, s, z)",
        f"{FLOAT_M} y = MatMul (x, v)",
    ),
    "QGemm": (
        f"a = Reshape (q, rows) r = {MS}.QGemm (a, s, z, m, ws, wz, bias, s, z)",
        f"{FLOAT_M} a = Reshape (x, rows) y = MatMul (a, v)",
    ),
    "QLinearAdd": (f"r = {MS}.QLinearAdd (q, s, z, z, s, z, s, z)", "y = Identity (x)"),
    "QLinearMul": (
        f"r = {MS}.QLinearMul (q, s, z, z, fine, bottom, s, z)",
        "k = Constant <value_float=0.5> () y = Mul (x, k)",
    ),
    "QLinearSigmoid": (f"r = {MS}.QLinearSigmoid (q, s, z, s, z)", "y = Sigmoid (x)"),
    "QLinearLeakyRelu": (
        f"r = {MS}.QLinearLeakyRelu <alpha=0.9> (q, s, z, s, z)",
        "y = LeakyRelu <alpha=0.9> (x)",
    ),
    "QLinearAveragePool": (
        f"r = {MS}.QLinearAveragePool {POOL} (q, s, z, s, z)",
        f"y = AveragePool {POOL} (x)",
    ),
    "QLinearGlobalAveragePool": (
        f"r = {MS}.QLinearGlobalAveragePool <channels_last=1> (q, s, z, s, z)",
        "y = ReduceMean <axes=[1, 2]> (x)",
    ),
    "QLinearConcat": (
        f"r = {MS}.QLinearConcat <axis=1> (s, z, q, s, z, q, s, z)",
        "y = Concat <axis=1> (x, x)",
    ),
    "QLinearWhere": (f"r = {MS}.QLinearWhere (yes, q, s, z, z, s, z, s, z)", "y = Identity (x)"),
}
GRAPHS = {
    name: (f"q = QuantizeLinear (x, s, z) {body} y = DequantizeLinear (r, s, z)", twin)
    for name, (body, twin) in TWINS.items()
}
DYNAMIC = "q, qs, qz = DynamicQuantizeLinear (x)"
RESCALE = "f = Cast <to=1> (r) k = Mul (qs, ws) y = Mul (f, k)"
GRAPHS |= {
    "QLinearSoftmax": (
        f"q = QuantizeLinear (x, s, z) r = {MS}.QLinearSoftmax <opset=13> (q, s, z, fine, bottom)"
        " y = DequantizeLinear (r, fine, bottom)",
        "y = Softmax (x)",
    ),
    "MatMulInteger": (
        f"{DYNAMIC} r = MatMulInteger (q, m, qz, wz) {RESCALE}",
        f"{FLOAT_M} y = MatMul (x, v)",
    ),
    "ConvInteger": (
        f"{DYNAMIC} r = ConvInteger <pads=[1, 1, 1, 1]> (q, u, qz, z) {RESCALE}",
        "v = DequantizeLinear (u, ws, z) y = Conv <pads=[1, 1, 1, 1]> (x, v)",
    ),
    "MatMulIntegerToFloat": (
        f"{DYNAMIC} y = {MS}.MatMulIntegerToFloat (q, m, qs, ws, qz, wz)",
        f"{FLOAT_M} y = MatMul (x, v)",
    ),
    "DynamicQuantizeMatMul": (
        f"y = {MS}.DynamicQuantizeMatMul (x, m, ws, wz)",
        f"{FLOAT_M} y = MatMul (x, v)",
    ),
    **{name: (f"y = {name} (x)", "y = Identity (x)") for name in ("Ceil", "Floor", "Round")},
    "Sign": ("y = Sign (x)", "y = Softsign (x)"),
    "Binarizer": ("y = ai.onnx.ml.Binarizer <threshold=0.3> (x)", "y = Identity (x)"),
    "Cast": ("a = Cast <to=3> (x) y = Cast <to=1> (a)", "y = Identity (x)"),
}
each_graph = pytest.mark.parametrize("name", GRAPHS)


def model(body):
    return build(body, SHAPE, opset=13, **CONSTANTS)


@each_graph
def test_values_are_onnxruntimes_and_the_gradient_is_the_float_twins(name):
    body, twin = GRAPHS[name]
    x = floats(*SHAPE)
    # Averages and halves land exactly between two steps, where rounding error decides.
    ties = name in (
        "QLinearAveragePool",
        "QLinearGlobalAveragePool",
        "QLinearLeakyRelu",
        "QLinearMul",
    )
    view = assert_matches(model(body), x, 1.01 * STEP if ties else 1e-4)
    torch.testing.assert_close(
        gradient(view, x), gradient(view_of(model(twin)), x), rtol=0.12, atol=0.02
    )


@each_graph
def test_no_tensor_is_left_on_another_device(name):
    proto = model(GRAPHS[name][0])
    with FakeTensorMode(allow_non_fake_inputs=True):
        (y,) = view_of(proto, "cuda")(torch.empty(SHAPE, device="cuda"))
    assert y.device.type == "cuda"


def test_a_dynamically_quantised_lstm_stays_close_to_onnxruntime():
    body = f'y = {MS}.DynamicQuantizeLSTM <hidden_size=2> (x, w, r, "", "", "", "", "", s, z, s, z)'
    weights = {"w": integers(np.int8, 1, 3, 8), "r": integers(np.int8, 1, 2, 8)}
    x = floats(4, 2, 3)
    view = assert_matches(build(body, x.shape, s=[0.01], z=np.int8([0]), **weights), x, 0.01)
    assert gradient(view, x).all()


def test_saturation_stops_the_gradient_but_the_ends_of_the_range_do_not():
    body = "q = QuantizeLinear (x, s, z) y = DequantizeLinear (q, s, z)"
    view = view_of(build(body, [5], s=1.0, z=np.uint8(0)))
    assert (gradient(view, [-2, -0.3, 0, 255, 257]) != 0).tolist() == [0, 1, 1, 1, 0]


def test_an_8_bit_input_takes_bytes_or_floats_and_has_a_gradient():
    body = "t = Transpose (x) f = Cast <to=1> (t) y = Mul (f, k)"
    x = integers(np.uint8, 2, 3)
    view = assert_matches(build(body, x.shape, dtype="uint8", k=0.5), x)
    assert gradient(view, x).all()
