"""Whole graphs: outputs, weights, control flow, refusals and real exports."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch

from dxonnx.backends.onnx.gradients.torch_view import ConversionError, convert
from dxonnx.backends.registry import open_model
from tests.backends.onnx.conversion.cases import STATISTICS
from tests.backends.onnx.conversion.graphs import (
    assert_matches,
    build,
    floats,
    gradient,
    run_onnxruntime,
    view_of,
)

BRANCHES = "<then_branch=a () => (p) { p = Tanh (x) }, else_branch=b () => (q) { q = Neg (x) }>"
# A recurrent layer as tf2onnx writes it, with the number of steps read from the input's shape.
LOOP = """
    shape = Shape (x) narrow = Cast <to=6> (shape) steps = Gather (narrow, one)
    h0 = ReduceMean <axes=[1], keepdims=0> (x) go = Less (start, steps)
    t, y, all = Loop (limit, go, start, h0) <body = step (int64 i, bool c, int32 n, float[N,3] h)
        => (bool more, int32 m, float[N,3] g, float[N,3] out) {
        row = Gather <axis=1> (x, n) mixed = MatMul (h, w) sum = Add (row, mixed) g = Tanh (sum)
        out = Identity (g) unit = Constant <value=int32 {1}> ()
        m = Add (n, unit) more = Less (m, steps)
    }>
"""


def test_outputs_come_flat_and_in_order():
    body = "a, b = Split <axis=1, num_outputs=2> (x) y = Relu (a) s = Shape (x) c = Neg (k)"
    assert_matches(build(body, (2, 4), outputs="y, b, s, c, a", k=floats(2)), floats(2, 4))


def test_the_model_is_left_as_it_was():
    model = ir.from_proto(build("k = Neg (c) y = Shrink (x) z = Abs (k)", [2], c=1.0))
    before = ir.to_proto(model)
    convert(model)
    assert ir.to_proto(model) == before


def test_weights_listed_as_inputs_are_not_inputs():
    model = build("y = MatMul (x, w)", (2, 3), w=floats(3, 4))
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, (3, 4)))
    assert_matches(model, floats(2, 3))


def test_weights_are_live_under_their_names_even_when_fused_or_reshaped():
    body = "k = Transpose (w) a = Conv (x, k) y = BatchNormalization (a, s, t, m, v)"
    w, x = floats(3, 3, 1, 4), floats(64, 1, 28, 28)
    view = view_of(build(body, x.shape, w=w, **STATISTICS))
    weights = view.weights()
    assert weights.keys() == {"w", "s", "t"}
    assert not any(weight.requires_grad for weight in weights.values())
    np.testing.assert_array_equal(weights["w"], w)

    optimiser = torch.optim.SGD([weight.requires_grad_() for weight in weights.values()], lr=0.1)
    view(torch.tensor(x))[0].square().mean().backward()
    optimiser.step()
    trained = {name: weight.detach().numpy() for name, weight in weights.items()}
    assert not np.allclose(trained["w"], w)
    (expected,) = run_onnxruntime(build(body, x.shape, **STATISTICS | trained), x)
    np.testing.assert_allclose(view(torch.tensor(x))[0].detach(), expected, atol=1e-4)


def test_a_convolution_that_is_an_output_is_not_fused():
    body = "a = Conv (x, w) y = BatchNormalization (a, s, t, m, v)"
    model = build(body, (1, 2, 5, 5), outputs="a, y", w=floats(4, 2, 3, 3), **STATISTICS)
    assert_matches(model, floats(1, 2, 5, 5))


def test_mxnets_spatial_0_batch_normalisation_reads_as_per_channel():
    body, x = "y = BatchNormalization <spatial={}> (x, s, t, m, v)", floats(2, 4, 3, 3)
    broken, mended = (build(body.format(flag), x.shape, opset=8, **STATISTICS) for flag in (0, 1))
    (expected,) = run_onnxruntime(mended, x)
    np.testing.assert_allclose(view_of(broken)(torch.tensor(x))[0], expected, atol=1e-5)


def test_half_precision_is_lifted():
    body = "h = Cast <to=10> (x) a = MatMul (h, w) y = Cast <to=1> (a)"
    model = build(body, (2, 3), outputs="y, a", w=floats(3, 4).astype(np.float16))
    view = assert_matches(model, floats(2, 3), tolerance=1e-2)
    assert view(torch.zeros(2, 3))[1].dtype == view.weights()["w"].dtype == torch.float32


def test_shape_arithmetic_follows_the_batch_size():
    body = "s = Shape <end=1> (x) t = Concat <axis=0> (s, rest) z = ConstantOfShape (t)"
    model = build(f"{body} r = Reshape (x, t) y = Add (r, z)", (1, 2, 3), rest=[6])
    view = view_of(model)
    assert [view(torch.zeros(n, 2, 3))[0].shape for n in (1, 5, 1)] == [(1, 6), (5, 6), (1, 6)]


def test_a_reshape_to_one_row_refuses_128_seeds_but_maps_over_them():
    model, x = build("y = Reshape (x, s)", (1, 2, 3), s=[1, 6]), torch.tensor(floats(128, 2, 3))
    view = view_of(model)
    with pytest.raises(RuntimeError, match="shape"):
        view(x)
    assert torch.equal(torch.vmap(view)(x[:, None])[0], x.reshape(128, 1, 6))


def test_local_functions_are_inlined():
    function = (
        '<domain: "local", opset_import: ["": 17]> Leaky <slope> (a) => (b)'
        " { b = LeakyRelu <alpha: float = @slope> (a) }"
    )
    assert_matches(build("y = local.Leaky <slope=0.3> (x)", [6], functions=function), floats(6))


@pytest.mark.parametrize("condition", [True, False])
def test_an_if_on_a_constant_is_settled(condition):
    assert_matches(build(f"y = If (c) {BRANCHES}", [4], c=condition), floats(4))


@pytest.mark.parametrize("width", [1, 3])
def test_an_if_on_a_known_size_is_settled(width):
    body = f"s = Shape (x) w = Gather (s, one) c = Equal (w, one) y = If (c) {BRANCHES}"
    assert_matches(build(body, ("N", width), one=1), floats(2, width))


def test_a_loop_over_time_steps_is_unrolled():
    constants = {"one": 1, "start": np.int32(0), "limit": 2**31, "w": floats(3, 3)}
    x = floats(2, 5, 3)
    view = assert_matches(build(LOOP, ("N", 5, 3), 13, "y, all", **constants), x)
    assert gradient(view, x).all()


def test_a_scan_is_unrolled():
    body = """y, all = Scan <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
        scan_output_axes=[1], body = step (float[2] h, float[2] row) => (float[2] g, float[2] out)
        { sum = Add (h, row) g = Tanh (sum) out = Neg (g) }> (h0, x)"""
    assert_matches(build(body, (2, 4), outputs="y, all", h0=floats(2)), floats(2, 4))


def test_everything_unsupported_is_listed_at_once():
    body = f"""
        top = ReduceMax <keepdims=0> (x) c = Greater (top, zero) a = If (c) {BRANCHES}
        n = Cast <to=7> (top)
        b = Loop (n, "", a) <body = step (i, go, h) => (more, g)
            {{ more = Identity (go) g = Neg (h) }}>
        d = ai.onnx.ml.TreeEnsembleRegressor (b) e = local.Custom (d)
        y = ai.onnx.ml.LinearRegressor <coefficients=[1.0], post_transform="PROBIT"> (e)
        unused = RandomNormalLike (x)
    """
    with pytest.raises(ConversionError) as caught:
        view_of(build(body, (1, 4), zero=0.0))
    assert caught.value.unsupported == (
        "If",
        "Loop",
        "ai.onnx.ml.LinearRegressor with the transform PROBIT",
        "ai.onnx.ml.TreeEnsembleRegressor",
        "local.Custom",
    )
    assert str(caught.value) == f"unsupported operators: {', '.join(caught.value.unsupported)}"


def test_a_broken_graph_is_a_conversion_error_of_one_line(capfd):
    with pytest.raises(ConversionError, match=r"^conversion failed: [^\n]+$"):
        view_of(build("a = Relu (y) y = Relu (a)", [2]))
    assert capfd.readouterr() == ("", "")


def test_real_exports_match_onnxruntime_and_have_a_gradient(data):
    paths = [path for folder in ("exports", "wild") for path in (data / folder).glob("*.onnx")]
    paths = [path for path in paths if path.stem not in ("sklearn_rf", "super_resolution")]
    assert paths
    for path in paths:
        model = open_model(path).file.graph()
        source = next(value for value in model.graph.inputs if value.const_value is None)
        last = model.graph.outputs[-1]
        zipped = last.producer().op_type == "ZipMap"
        model.graph.outputs[:] = [last.producer().inputs[0] if zipped else last]
        known = [size if isinstance(size, int) and size > 0 else 0 for size in source.shape]
        x = floats(known[0] or 1, *(size or 48 for size in known[1:])) / 4
        expected = run_onnxruntime(path, x)[-1]
        if zipped:
            expected = [list(row.values()) for row in expected]
        view = convert(model)
        np.testing.assert_allclose(view(torch.tensor(x))[0], expected, atol=1e-2, err_msg=path.name)
        assert any(gradient(view, x * scale).any() for scale in (1, -1, 0.1)), path.name


@pytest.mark.large
def test_weights_past_2_gb_convert():
    rows = 1 << 15
    model = ir.from_proto(build("y = MatMul (x, w)", (1, rows), w=floats(1, 1)))
    weight = model.graph.initializers["w"]
    weight.const_value = ir.tensor(np.ones((rows, 17_000), np.float32))
    weight.shape = weight.const_value.shape
    assert convert(model)(torch.ones(1, rows))[0].unique().tolist() == [rows]
