"""ONNX's own test cases for single operators, run through the conversion."""

import warnings

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch

from dxonnx.backends.onnx.gradients.torch_view import ConversionError, convert
from dxonnx.backends.onnx.gradients.torch_view.registry import is_native


def is_float32(case):
    """Whether the case has float32 values and no other kind of real number."""
    graph = case.model.graph
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    real = {code for code in types if code and ir.DataType(code).is_floating_point()}
    return real == {onnx.TensorProto.FLOAT}


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def outcome(case):
    inputs, expected = ([as_array(value) for value in part] for part in case.data_sets[0])
    try:
        view = convert(ir.from_proto(case.model))
        actual = [y.numpy() for y in view(*(torch.tensor(np.asarray(x)) for x in inputs))]
    except (ConversionError, NotImplementedError) as error:
        return f"refused: {error}"
    except Exception as error:
        return f"failed: {error!r}"
    matches = len(actual) == len(expected) and all(
        y.shape == np.shape(wanted) and np.allclose(y, wanted, case.rtol, 1e-5, equal_nan=True)
        for y, wanted in zip(actual, expected, strict=True)
    )
    return "matches" if matches else "wrong"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        found = collect_testcases(None)
    return [case for case in found if "_expanded" not in case.name and is_float32(case)]


@pytest.mark.parametrize(
    ("step", "floor"), [(5, 600), pytest.param(1, 700, marks=pytest.mark.large)]
)
def test_most_cases_match_and_none_is_wrong_without_an_error(cases, step, floor):
    """Operators with no converter all take one slow path, so a `step` passes over some of them."""
    converted, defined = [], []
    for case in cases:
        is_converted = is_native(ir.from_proto(case.model.graph.node[0]))
        (converted if is_converted else defined).append(case)
    outcomes = {case.name: outcome(case) for case in converted + defined[::step]}
    assert [name for name, result in outcomes.items() if result == "wrong"] == []
    assert list(outcomes.values()).count("matches") >= 0.85 * len(outcomes) > floor
