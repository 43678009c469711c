"""Outputs that are too large are refused, and where possible before they are computed."""

import pytest

from dxonnx.backends.onnx.graph.limits import MAX_OUTPUT_SIDE
from dxonnx.backends.onnx.runtime import Session
from dxonnx.core.errors import ModelError
from tests.backends.onnx.graph.support import model_of, tensors
from tests.builders import proto, save

SPACE = tensors(4)
TILED = "g (float[N, {}] x) => (float[N, {}] y) {{ y = Tile(x, r) }}"
REDUCED = "g (float[N, 4] x) => (y) { t = Tile(x, r) y = ReduceMax<axes = [1]>(t) }"


@pytest.mark.parametrize(
    ("text", "repeats", "message"),
    [
        (TILED.format(4, 2**24), 2**22, r"declares .* 16,777,216 values along .* is 1,048,576"),
        (TILED.format(4, "K"), 2**22, r"would have .* 16,777,216 values along"),
        (TILED.format("W", "K"), 2**28, r"would have .* 1,073,741,824 values.* is 134,217,728"),
        (REDUCED, 2**29, r"tensor 't' would have .* is 1,073,741,824"),
    ],
    ids=["declared", "undeclared", "open input", "inside"],
)
def test_a_size_that_can_be_known_is_refused_unrun(tmp_path, monkeypatch, text, repeats, message):
    monkeypatch.delattr(Session, "run")
    with pytest.raises(ModelError, match=message):
        model_of(save(proto(text, r=[1, repeats]), tmp_path), SPACE)


def test_a_size_that_depends_on_values_is_refused_after_one_run(tmp_path):
    text = """g (float[N, 4] x) => (y) {
        m = ReduceMax<keepdims = 0>(x) k = Cast<to = 7>(m) z = Mul(k, zero) s = Add(r, z)
        y = Tile(x, s) }"""
    with pytest.raises(ModelError, match=r"'y' has the shape \[1, 2097152\].* is 1,048,576"):
        model_of(save(proto(text, r=[1, 2**19], zero=0), tmp_path), SPACE)


def test_an_output_at_the_limit_runs(tmp_path):
    path = save(proto(TILED.format(4, "K"), r=[1, MAX_OUTPUT_SIDE // 4]), tmp_path)
    assert model_of(path, SPACE).network.probe_outputs[0][0].size == MAX_OUTPUT_SIDE
