"""Small graphs written in ONNX's text format, and their comparison with onnxruntime."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
import torch

from dxonnx.gradients.torch_view import convert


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
    header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3, "com.microsoft": 1, '
    signature = f"g ({dtype}[{','.join(map(str, shape))}] x) => ({outputs})"
    model = onnx.parser.parse_model(f'{header} "local": 1]> {signature} {{ {body} }} {functions}')
    for name, value in constants.items():
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def view_of(model, device="cpu"):
    return convert(ir.from_proto(model), device)


def run_onnxruntime(model, x):
    """The outputs of a proto or a file, with the optimiser off."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: x})


def assert_matches(model, x, tolerance=1e-4):
    """Compare every output with onnxruntime's, and return the view."""
    view = view_of(model)
    for actual, expected in zip(view(torch.tensor(x)), run_onnxruntime(model, x), strict=True):
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-4, atol=tolerance)
    return view


def gradient(function, x):
    """The gradient of a fixed, uneven mix of the first output."""
    x = torch.tensor(x, dtype=torch.float32, requires_grad=True)
    y = function(x)[0]
    return torch.autograd.grad(y, x, torch.tensor(floats(y.numel())).reshape(y.shape))[0]
