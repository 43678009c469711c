import numpy as np
import pytest

from dxonnx.inputs.image.space import ImageSpace
from tests.backends.onnx.graph.support import backward, load, seeds, singly, tensors
from tests.builders import proto, save

PIXELS = ImageSpace.pixels(6, 6, 3)
NUMBERS = {"zero": 0.0, "one": 1.0, "three": 3.0, "six": 6.0, "half": 0.5, "z": np.uint8(0)}

# From the output `c` of a convolution to the layer's output `a`.
ACTIVATIONS = {
    "relu": "a = Relu(c)",
    "relu6": "a = Clip(c, zero, six)",
    "written-out leaky": "g = Greater(c, zero) h = Mul(c, half) a = Where(g, c, h)",
    "silu": "s = Sigmoid(c) a = Mul(c, s)",
    "mish": "s = Softplus(c) t = Tanh(s) a = Mul(c, t)",
    "hard swish": "s = Add(c, three) t = Clip(s, zero, six) u = Mul(c, t) a = Div(u, six)",
    "gelu": "s = Div(c, three) t = Erf(s) u = Add(t, one) v = Mul(c, u) a = Mul(v, half)",
    "tanh gelu": """h = Mul(c, half) p = Pow(c, three) s = Add(c, p) t = Tanh(s) u = Add(t, one)
        a = Mul(h, u)""",
    "batch norm": "n = BatchNormalization(c, b, b, b, variance) a = Relu(n)",
    "folded norm": "m = Mul(c, per) n = Add(m, per) a = Relu(n)",
    "group norm": """g = Reshape(c, groups) i = InstanceNormalization(g, two, two) s = Shape(c)
        n = Reshape(i, s) m = Mul(n, per) a = Relu(m)""",
    "quantised group norm": """g = Reshape(c, groups) q = QuantizeLinear(g, half, z)
        d = DequantizeLinear(q, half, z) i = InstanceNormalization(d, two, two) s = Shape(c)
        n = Reshape(i, s) a = Relu(n)""",
    "norm alone": "a = BatchNormalization(c, b, b, b, variance)",
    "residual": "skip = Conv(x, w) s = Add(c, skip) a = Relu(s)",
    "qdq": "q = QuantizeLinear(c, half, z) a = DequantizeLinear(q, half, z)",
    "transposed": """t = Transpose<perm = [0, 2, 3, 1]>(c) r = Relu(t)
        a = Transpose<perm = [0, 3, 1, 2]>(r)""",
}


def convolution(tmp_path, middle, output="y"):
    text = f"""g (float[N, 3, 6, 6] x) => ({output}) {{
        c = Conv(x, w) {middle} f = Flatten(a) y = MatMul(f, last)
    }}"""
    weights = {"w": (5, 3, 3, 3), "b": (5,), "per": (5, 1, 1), "last": (80, 2)}
    weights |= {"groups": [0, 2, -1], "two": (2,)}
    model = proto(text, **weights, variance=np.ones(5, np.float32), **NUMBERS)
    return save(model, tmp_path, f"{output}.onnx")


def sizes(head):
    return [(layer.name, layer.size) for layer in head.model.layers]


@pytest.mark.parametrize("case", ACTIVATIONS)
def test_a_layer_ends_after_its_activation(tmp_path, case):
    head, batch = load(convolution(tmp_path, ACTIVATIONS[case]), PIXELS), seeds(PIXELS, 3)
    cut = load(convolution(tmp_path, ACTIVATIONS[case], "f"), PIXELS)
    expected = singly(cut, batch).reshape(3, 5, 16)
    assert sizes(head) == [("conv1", 5), ("output", 2)]
    np.testing.assert_allclose(head.model.layer_outputs(batch)[0], expected, atol=1e-4)
    low, high = expected.min((1, 2), keepdims=True), expected.max((1, 2), keepdims=True)
    activations = head.model.activations(batch)
    np.testing.assert_allclose(activations.raw[:, :5], expected.mean(2), atol=1e-4)
    scaled = ((expected - low) / (high - low)).mean(2)
    np.testing.assert_allclose(activations.scaled[:, :5], scaled, atol=1e-4)


def test_a_norm_after_the_activation_is_not_part_of_the_layer(tmp_path):
    path = convolution(tmp_path, "r = Relu(c) a = BatchNormalization(r, b, b, b, variance)")
    assert [layer.tensor for layer in load(path, PIXELS).model.layers] == ["r", "y"]


def test_squeeze_and_excitation(tmp_path):
    middle = """r = Relu(c) p = ReduceMean<axes = [2, 3]>(r) e = Conv(p, gate) s = Sigmoid(e)
        a = Mul(r, s)"""
    text = f"""g (float[1, 3, 6, 6] x) => (y) {{
        c = Conv(x, w) {middle} m = GlobalMaxPool(a) f = Flatten(m) y = Softmax(f)
    }}"""
    head = load(save(proto(text, w=(5, 3, 3, 3), gate=(5, 5, 1, 1)), tmp_path), PIXELS)
    assert [layer.tensor for layer in head.model.layers] == ["r", "p", "s", "m", "y"]


def test_layouts_give_the_same_neurons(tmp_path):
    body = """c = Conv(t, w) r = Relu(c) p = MaxPool<kernel_shape = [2, 2]>(r) f = Flatten(p)
        l = MatMul(f, last) y = Softmax(l)"""
    texts = {
        "nchw": f"g (float[1, 3, 6, 6] t) => (y) {{ {body} }}",
        "nhwc": f"g (float[N, 6, 6, 3] x) => (y) {{ t = Transpose<perm=[0,3,1,2]>(x) {body} }}",
    }
    first, second = (
        load(save(proto(text, w=(4, 3, 3, 3), last=(36, 2)), tmp_path, name), PIXELS)
        for name, text in texts.items()
    )
    batch = seeds(PIXELS, 4)
    assert sizes(first) == [("conv1", 4), ("pool1", 4), ("logits", 2), ("softmax", 2)]
    assert sizes(second) == sizes(first)
    np.testing.assert_allclose(
        *(m.model.activations(batch).scaled for m in (first, second)), atol=1e-5
    )


def test_dead_and_one_unit_layers_scale_to_zero(tmp_path):
    text = """g (float[N, 4] x) => (y) {
        a = MatMul(x, nothing) dead = Relu(a) b = MatMul(dead, w) one = Tanh(b) y = MatMul(one, v)
    }"""
    model = proto(text, nothing=np.zeros((4, 3), np.float32), w=(3, 1), v=(1, 2))
    loaded, batch = load(save(model, tmp_path), tensors(4)), seeds(tensors(4), 6)
    assert not loaded.model.activations(batch).scaled.any()
    trace = loaded.gradient.forward(batch, np.arange(6))
    assert not trace.neurons.any()
    assert not backward(trace, np.ones((6, 2)), np.ones(6)).any()
    assert "gradient is zero" in loaded.model.warnings[0]


def test_a_constant_channel_at_the_minimum_is_not_above_it(tmp_path):
    weights = np.zeros((2, 3, 1, 1), np.float32)
    weights[1] = 1
    text = "g (float[N, 3, 27, 27] x) => (y) { c = Conv(x, w, b) y = Flatten(c) }"
    space = ImageSpace.pixels(27, 27, 3)
    for bias in 0.1, 0.3, 0.7, -0.1, -0.3:
        head = load(save(proto(text, w=weights, b=np.float32([bias, 1])), tmp_path), space)
        assert (head.model.activations(seeds(space, 2)).scaled > 0).tolist() == [[False, True]] * 2


def test_quantised_layers_are_read_in_real_units(tmp_path):
    text = """g (float[N, 4] x) => (y) {
        q = QuantizeLinear(x, s, z) m = QLinearMatMul(q, s, z, w, s, z, s, z)
        y = DequantizeLinear(m, s, z)
    }"""
    weights = np.arange(100, 160, 5, dtype=np.uint8).reshape(4, 3)
    head = load(save(proto(text, s=0.02, z=np.uint8(128), w=weights), tmp_path), tensors(4))
    batch = seeds(head.model.space, 3)
    np.testing.assert_allclose(head.model.activations(batch).raw, singly(head, batch), atol=1e-6)
    neurons = head.gradient.forward(batch, np.arange(3), scaled=False).neurons
    np.testing.assert_allclose(neurons, singly(head, batch).diagonal(), atol=0.021)


def test_a_sequence_first_layer_of_a_dynamic_model(tmp_path):
    text = """g (float[N, 4, 6] x) => (y) {
        t = Transpose<perm = [1, 0, 2]>(x)
        all = GRU<hidden_size = 3, direction = "bidirectional">(t, w, r)
        b = Transpose<perm = [2, 0, 1, 3]>(all) f = Flatten(b) y = MatMul(f, last)
    }"""
    path = save(proto(text, w=(2, 9, 6), r=(2, 9, 3), last=(24, 2)), tmp_path)
    head, batch = load(path, tensors(4, 6)), seeds(tensors(4, 6), 6)
    assert sizes(head) == [("gru1", 6), ("output", 2)]
    expected = head.model.layer_outputs(batch)[0].mean(2)
    np.testing.assert_allclose(head.model.activations(batch).raw[:, :6], expected, atol=1e-5)
    neurons = head.gradient.forward(batch, np.arange(6), scaled=False).neurons
    np.testing.assert_allclose(neurons, expected.diagonal(), atol=1e-5)
