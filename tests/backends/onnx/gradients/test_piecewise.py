"""Wrong torch twins, and faithful ones of quantised graphs that end far from onnxruntime."""

import numpy as np
import pytest

from dxonnx.backends.onnx.gradients import twin
from dxonnx.backends.onnx.graph.edit import Builder
from tests.backends.onnx.graph.support import backward, load, seeds, tensors
from tests.builders import proto, save

SPACE = tensors(16, 24)
DEPTH = 12
QUANTISED = {
    "static": "q# = QuantizeLinear(h#, step, middle) d# = DequantizeLinear(q#, step, middle)",
    "dynamic": "q#, s#, z# = DynamicQuantizeLinear(h#) d# = DequantizeLinear(q#, s#, z#)",
}
# The large weights of each block magnify a rounding that went the other way in the one before.
BLOCK = "m# = MatMul(d#, w) [wave#] a# = Sin(m#)"


def deep(folder, quantiser):
    blocks = [f"{QUANTISED[quantiser]} {BLOCK} h{at + 1} = Identity(a#)" for at in range(DEPTH)]
    body = " ".join(block.replace("#", str(at)) for at, block in enumerate(blocks))
    text = f"""g (float[N, 16, 24] h0) => (y) {{
        {body} f = Flatten(h{DEPTH}) y = MatMul(f, last) }}"""
    weights = {"w": (24, 24), "last": (384, 3), "step": 1 / 127, "middle": np.uint8(128)}
    return load(save(proto(text, **weights), folder), SPACE)


def convert_otherwise(monkeypatch, edit):
    convert = twin.convert

    def edited(model, device):
        model = model.clone()
        for node in list(model.graph):
            edit(model, node)
        model.graph.sort()
        return convert(model, device)

    monkeypatch.setattr(twin, "convert", edited)


def in_the_last_digits(model, node):
    """Whatever this machine's kernels do, the twin then rounds some values the other way."""
    if node.op_type == "MatMul":
        builder = Builder(model)
        factor = builder.constant(np.array(1 + 1e-5, np.float32))
        node.replace_input_with(1, builder.add("Mul", [node.inputs[1], factor]))


@pytest.mark.parametrize("quantiser", QUANTISED)
def test_roundings_that_grow_cost_no_model_its_gradient(tmp_path, monkeypatch, quantiser):
    convert_otherwise(monkeypatch, in_the_last_digits)
    head = deep(tmp_path, quantiser)
    assert head.no_gradient_reason is None
    assert (head.gradient.parity > 1, head.gradient.batching) == (True, "vmap")
    assert backward(head.gradient.forward(seeds(SPACE, 3)), np.eye(3)).any((1, 2)).all()


@pytest.mark.parametrize("quantiser", QUANTISED)
def test_a_wrong_node_is_found_behind_such_roundings(tmp_path, monkeypatch, quantiser):
    def faulty(model, node):
        in_the_last_digits(model, node)
        node.op_type = "Tanh" if node.name == "wave10" else node.op_type

    convert_otherwise(monkeypatch, faulty)
    assert deep(tmp_path, quantiser).no_gradient_reason.endswith("first at Sin node 'wave10'")


@pytest.mark.parametrize(("right", "wrong"), [("Tanh", "Softsign"), ("Round", "Floor")])
def test_a_wrong_conversion_is_caught_and_located(tmp_path, monkeypatch, right, wrong):
    def faulty(model, node):
        node.op_type = node.op_type.replace(right, wrong)

    convert_otherwise(monkeypatch, faulty)
    text = f"g (float[N, 16, 24] x) => (y) {{ [n] r = {right}(x) f = Flatten(r) y = MatMul(f, w) }}"
    head = load(save(proto(text, w=(384, 3)), tmp_path), SPACE)
    assert head.gradient is None
    assert head.no_gradient_reason.endswith(f"first at {right} node 'n'")
