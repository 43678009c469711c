"""Copies whose weights are quantised in blocks, in each form that onnxruntime runs."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import dxonnx
from tests.backends.onnx.graph.support import load, model_of, singly, tensors
from tests.builders import predict, proto, save

WIDTH = 64
SEEDS = np.random.default_rng(0).uniform(-1, 1, (32, WIDTH)).astype(np.float32)
FORMS = ["NBits", "NBits on int8", "2 bits", "Bnb4", "QDQ"]


def network(depth=3, noisy=None):
    """With `noisy`, that layer's weights are far from the reference's."""
    rng = np.random.default_rng(depth)
    weights = {f"w{at}": rng.standard_t(8, (WIDTH, WIDTH)) / 6 for at in range(depth)}
    if noisy is not None:
        weights[f"w{noisy}"] += rng.normal(0, 0.15, (WIDTH, WIDTH))
    body = " ".join(f"m{at} = MatMul(h{at}, w{at}) h{at + 1} = Relu(m{at})" for at in range(depth))
    body = body.rpartition(f"h{depth} =")[0]
    text = f"g (float[N, {WIDTH}] h0) => (float[N, {WIDTH}] m{depth - 1}) {{ {body} }}"
    model = proto(text, 21, **{name: np.float32(values) for name, values in weights.items()})
    model.ir_version = 10
    for node in model.graph.node:
        node.name = f"node_{node.output[0]}"
    return model


def quantised(model, form):
    if form == "Bnb4":
        quantiser = MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, 32)
    else:
        keys = {
            "NBits on int8": {"accuracy_level": 4},
            "2 bits": {"bits": 2},
            "QDQ": {"quant_format": QuantFormat.QDQ},
        }
        quantiser = MatMulNBitsQuantizer(model, block_size=32, **keys.get(form, {}))
    quantiser.process()
    return quantiser.model.model


@pytest.mark.parametrize("form", FORMS)
def test_it_is_called_quantised_and_its_rounding_is_no_fault(tmp_path, form):
    path = save(quantised(network(), form), tmp_path)
    assert model_of(path, tensors(WIDTH)).network.precision == "quantised"
    result = dxonnx.blame(network(), path, seeds=SEEDS)
    assert (result["verdict"], result["parts"]) == ("spread", 3)


@pytest.mark.parametrize("depth", [2, 4, 8])
def test_rounding_is_spread_at_any_depth(depth):
    copy = quantised(network(depth), "NBits on int8")
    assert dxonnx.blame(network(depth), copy, seeds=SEEDS)["verdict"] == "spread"


@pytest.mark.parametrize("form", ["NBits on int8", "Bnb4", "QDQ"])
def test_a_real_fault_still_stands_out(form):
    result = dxonnx.blame(network(), quantised(network(noisy=1), form), seeds=SEEDS)
    assert [each["reference_nodes"][0] for each in result["culprits"]] == ["node_m1"]


def test_without_optimisation_it_gives_what_onnxruntime_gives(tmp_path):
    path = save(quantised(network(), "NBits on int8"), tmp_path)
    head = load(path, tensors(WIDTH), kind="distance", optimization="none")
    np.testing.assert_array_equal(singly(head, SEEDS), predict(path, SEEDS))


def test_a_table_of_embeddings_in_4_bits_is_quantised(tmp_path):
    text = """g (float[N, 6] x) => (y) {
        i = ArgMax<axis = 1, keepdims = 0>(x)
        y = com.microsoft.GatherBlockQuantized<block_size = 16>(table, i, scales) }"""
    model = proto(text, scales=(6, 1))
    table = onnx.helper.make_tensor("table", onnx.TensorProto.INT4, (6, 16), [1, -2] * 48)
    model.graph.initializer.append(table)
    assert model_of(save(model, tmp_path), tensors(6)).network.precision == "quantised"
