"""The reference models: the paper's LeNets, real exporters' output and other people's files."""

import gzip
import json

import numpy as np
import pytest
from scipy.special import softmax

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ModelError
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.setup.inspection import inspect_model
from tests.backends.onnx.graph.support import backward, batched, load, numbers, singly

DIGITS = ImageSpace.pixels(28, 28, 1)
SMALL_CNN = [8, 8, 16, 16, 64, 10, 10]
VIT = [48, *[144, 48, 96, 48] * 2, 10]

# Neurons per layer, and how onnxruntime batches.
EXPORTS = {
    "fp16_keepio": (SMALL_CNN, "native"),
    "keras_avgpoolsame_export": (SMALL_CNN, "native"),
    "keras_cnn_export": (SMALL_CNN, "native"),
    "keras_lstm_export": ([48, 10, 10], "native"),
    "keras_mobile_export": ([16, 16, 32, 32, 64, 64, 64, 64, 10, 10], "native"),
    "mxnet_gluon": (SMALL_CNN[:-1], "rewritten"),
    "mxnet_gluon_opset22": (SMALL_CNN[:-1], "rewritten"),
    "quant_dynamic": (SMALL_CNN, "loop"),
    "quant_qdq": (SMALL_CNN, "native"),
    "quant_qoperator": (SMALL_CNN, "native"),
    "sklearn_mlp": ([192, 64, 10, 10], "native"),
    "sklearn_rf": ([], "native"),
    "torch_cnn_dynamo": (SMALL_CNN, "rewritten"),
    "torch_cnn_legacy_dynbatch": (SMALL_CNN, "native"),
    "torch_gru_legacy": ([64, 10], "rewritten"),
    "torch_lstm_dynamo": ([64, 10], "rewritten"),
    "torch_vit_dynamo": (VIT, "rewritten"),
    "torch_vit_dynamo_opset23": (VIT, "rewritten"),
}


@pytest.fixture(scope="module")
def digits(data):
    content = gzip.decompress((data / "mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(content, np.uint8, offset=16).reshape(-1, *DIGITS.shape)


@pytest.mark.parametrize("name", ["lenet1", "lenet4", "lenet5"])
def test_coverage_equals_that_of_the_papers_code(data, digits, name):
    head = load(data / f"mnist/{name}.onnx", DIGITS, samples=digits[:1])
    results = json.loads((data / "mnist/reference_coverage.json").read_text())["results"]
    rows = [row for row in results if row["model"] == name]
    assert rows
    for row in rows:
        scaled = head.model.activations(digits[row["start"] :][: row["n"]]).scaled
        layers = row["layers"].values()
        expected = [
            i in layer["covered_indices"] for layer in layers for i in range(layer["total"])
        ]
        assert (scaled > row["threshold"]).any(0).tolist() == expected


@pytest.mark.parametrize("name", EXPORTS)
def test_real_exports(data, digits, name):
    entry = json.loads((data / "exports/manifest.json").read_text())[f"{name}.onnx"]
    head = load(data / f"exports/{name}.onnx", DIGITS, samples=digits[:4], **entry["preprocess"])
    assert ([layer.size for layer in head.model.layers], head.batching) == EXPORTS[name]
    assert head.decoder.kind == entry["output"].split()[-1]
    batch = digits[100:120]
    verdicts = singly(head, batch)
    np.testing.assert_allclose(softmax(batched(head, batch), 1), softmax(verdicts, 1), atol=0.01)
    if name == "sklearn_rf":
        assert "TreeEnsembleClassifier" in head.no_gradient_reason
        return
    trace = head.gradient.forward(batch)
    assert (numbers(trace.answers).argmax(1) == verdicts.argmax(1)).mean() >= 0.9
    assert backward(trace, np.eye(10)[numbers(trace.answers).argmin(1)]).any()
    assert head.gradient.batching != "loop"
    assert all("quant" in name and "overflow" in warning for warning in head.model.warnings)


@pytest.mark.parametrize(
    ("name", "layout", "kind", "size"),
    [
        ("acasxu_1_1", "flat", "logits", 5),
        ("paddle_ocr_cls", "nchw", "probabilities", 2),
        ("ultraface_rfb320", "nchw", "boxes", 1),
        ("zoo_mnist-12-int8", "nchw", "logits", 10),
        ("zoo_mnist-8", "nchw", "logits", 10),
    ],
)
def test_files_from_the_wild(data, name, layout, kind, size):
    found = inspect_model(ModelConfig(path=data / f"wild/{name}.onnx"), name)
    assert (found.layout, found.output_kind, found.output_size) == (layout, kind, size)
    assert found.gradient and found.batches


def test_a_file_from_before_operator_sets(data):
    with pytest.raises(ModelError, match=r"onnxruntime rejects.*no operator set"):
        inspect_model(ModelConfig(path=data / "wild/super_resolution.onnx"), "old")
