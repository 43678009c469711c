"""Small graphs written in ONNX's text format, and their comparison with onnxruntime."""

import numpy as np
import onnx_ir as ir
import torch

from dxonnx.backends.onnx.gradients.torch_view import convert
from tests.builders import proto, session


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def positive(*shape):
    return np.abs(floats(*shape)) + np.float32(0.5)


def integers(dtype, *shape):
    """From half of the type's range, in which int8 sums are exact on every CPU."""
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min // 2, limits.max // 2, shape, dtype)


def build(body, shape, opset=20, outputs="y", dtype="float", functions="", **constants):
    """A model with the input `x`, and `constants` as initializers."""
    signature = f"g ({dtype}[{','.join(map(str, shape))}] x) => ({outputs})"
    arrays = {name: np.asarray(value) for name, value in constants.items()}
    weights = {k: v.astype(np.float32) if v.dtype == np.float64 else v for k, v in arrays.items()}
    model = proto(f"{signature} {{ {body} }} {functions}", opset, ml_opset=3, **weights)
    model.ir_version = 10
    model.opset_import.add(domain="local", version=1)
    return model


def view_of(model, device="cpu"):
    return convert(ir.from_proto(model), device)


def run_onnxruntime(model, x):
    """The outputs of a proto or a file, with the optimiser off."""
    opened = session(model, optimised=False)
    return opened.run(None, {opened.get_inputs()[0].name: x})


def assert_matches(model, x, tolerance=1e-4, view=None):
    """Compare every output with onnxruntime's, and return the view."""
    view = view or view_of(model)
    for actual, expected in zip(view(torch.tensor(x)), run_onnxruntime(model, x), strict=True):
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-4, atol=tolerance)
    return view


def gradient(function, x):
    """The gradient of a fixed, uneven mix of the first output."""
    x = torch.tensor(x, dtype=torch.float32, requires_grad=True)
    y = function(x)[0]
    return torch.autograd.grad(y, x, torch.tensor(floats(y.numel())).reshape(y.shape))[0]
