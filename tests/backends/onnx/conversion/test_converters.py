"""Each converter's values, gradient, batching and device."""

import warnings

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from tests.backends.onnx.conversion.cases import SMOOTH
from tests.backends.onnx.conversion.graphs import assert_matches, build, floats, gradient, view_of


@pytest.fixture(scope="module", params=SMOOTH.values(), ids=SMOOTH)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def view(case):
    return view_of(build(**case))


def test_values_match_onnxruntime(case, view):
    assert_matches(build(**case), floats(*case["shape"]), view=view)


def test_gradient_matches_finite_differences(case, view):
    x = floats(*case["shape"])
    slopes = gradient(view, x).flatten().numpy()

    def mix(point):
        y = view(torch.tensor(point))[0].double().numpy()
        return y.flatten() @ floats(y.size)

    # The steepest element, and a few others whatever their slope.
    for index in {np.abs(slopes).argmax(), *range(0, x.size, x.size // 5)}:
        step = np.zeros_like(x)
        step.flat[index] = 2e-3
        estimate = (mix(x + step) - mix(x - step)) / 4e-3
        assert slopes[index] == pytest.approx(estimate, rel=0.02, abs=5e-3)
    assert np.abs(slopes).max() > 0.01


def test_vmap_agrees_with_a_loop(case, view):
    batch = torch.tensor(floats(2, *case["shape"]))
    with warnings.catch_warnings(action="error"):  # torch warns when it falls back on a loop
        mapped = torch.vmap(view)(batch)[0]
    looped = torch.stack([view(x)[0] for x in batch])
    torch.testing.assert_close(mapped, looped, rtol=1e-4, atol=1e-4)


def test_no_tensor_is_left_on_another_device(case):
    model = build(**case)
    with FakeTensorMode(allow_non_fake_inputs=True):
        outputs = view_of(model, "cuda")(torch.empty(case["shape"], device="cuda"))
    assert {y.device.type for y in outputs} == {"cuda"}


@pytest.mark.parametrize(
    ("channels", "kernel", "strides", "padding"),
    [
        (1, (5, 5), (1, 1), (2, 2)),
        (1, (3, 3), (1, 1), (0, 0)),
        (3, (7, 7), (2, 2), (3, 3)),
        (3, (8, 8), (8, 8), (0, 0)),
        (6, (2, 5), (3, 1), (2, 0)),
        (2, (1, 4), (2, 3), (1, 4)),
    ],
)
def test_the_gradient_for_few_channels_is_torchs_own(channels, kernel, strides, padding):
    w, x = floats(24, channels, *kernel), floats(8, channels, 29, 34)
    body = f"y = Conv <strides={list(strides)}, pads={list(padding * 2)}> (x, w)"
    view = view_of(build(body, x.shape, w=w))
    expected = gradient(lambda x: [torch.conv2d(x, torch.tensor(w), None, strides, padding)], x)
    mapped = gradient(lambda x: torch.vmap(view)(x[:, None]), x)
    torch.testing.assert_close(gradient(view, x), expected, rtol=1e-4, atol=1e-3)
    torch.testing.assert_close(mapped, expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    "body",
    [
        *(f"y = {name} (x)" for name in ("Sqrt", "ReduceL2", "LpNormalization", "GlobalLpPool")),
        "a = Exp (x) b = Div (a, x) y = Tanh (b)",
    ],
)
def test_a_blank_input_has_a_finite_gradient(body):
    x = np.zeros((1, 2, 3, 3), np.float32)
    assert gradient(view_of(build(body, x.shape)), x).isfinite().all()


def test_a_pixel_at_the_bound_of_a_clip_has_a_gradient():
    view = view_of(build("y = Clip (x, low, high)", [2], low=0.0, high=1.0))
    assert gradient(view, [0.0, 1.0]).all()
