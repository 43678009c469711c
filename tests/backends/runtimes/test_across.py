"""Models of two formats are fed and read alike."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import dxonnx
from tests.backends.runtimes.support import compared
from tests.backends.runtimes.tflite import Builder, onnx_twin, tflite
from tests.builders import proto, save

ONNX, LITE = Path("model.onnx"), Path("model.tflite")


def oracles(manifest):
    return [head["oracle"]["kind"] for head in manifest["heads"]]


@pytest.mark.parametrize("is_reference", [False, True])
def test_a_file_in_nhwc_is_fed_as_the_onnx_file_is(is_reference):
    entry = {"path": onnx_twin(ONNX), "mean": [0.2, 0.5, 0.7], "std": 0.4, "layout": "nchw"}
    models = (tflite(LITE), entry) if is_reference else (entry, tflite(LITE))
    candidate, manifest = compared(*models)
    assert candidate["verdict"] == "same"
    assert {model["name"] for model in manifest["models"]} == {"model.onnx", "model.tflite"}


def test_its_own_settings_stay():
    entry = {"path": onnx_twin(ONNX), "mean": 0.5}
    assert compared(entry, {"path": tflite(LITE), "divide": 255})[0]["verdict"] != "same"


def test_a_sequence_has_its_channels_moved_too():
    text = "m (float[1, 3, 20] x) => (float[1, 3, 20] y) { y = Tanh(x) }"
    built = Builder()
    x, y = built.tensor("in", (1, 20, 3)), built.tensor("out", (1, 20, 3))
    built.write(LITE, [x], [built.operator("TANH", [x], y)])
    np.save("rows.npy", np.random.default_rng(0).normal(size=(70, 3, 20)).astype(np.float32))
    assert compared(save(proto(text), Path()), LITE, seeds="rows.npy")[0]["verdict"] == "same"


@pytest.mark.parametrize(("heads", "order"), [("ab", "ba"), ("abm", "mba"), ("m", "m")])
def test_outputs_are_matched_in_any_order_and_layout(heads, order):
    assert compared(onnx_twin(ONNX, heads), tflite(LITE, order))[0]["verdict"] == "same"
    candidate, manifest = compared(ONNX, tflite(LITE, order, int8=True))
    assert candidate["verdict"] == "close"
    assert dxonnx.verify(manifest["out"])["ok"]
    assert compared(ONNX, tflite(LITE, order, seed=1))[0]["verdict"] in ("differs", "broken")


def test_outputs_under_each_others_names_are_a_mistake():
    swapped = tflite(LITE, "ba", names=["image", "a", "b"])
    candidate, _ = compared(onnx_twin(ONNX, "ab"), swapped)
    assert "changed places" in json.dumps(candidate)


@pytest.mark.parametrize("int8", [False, True])
def test_sigmoids_are_labels_where_no_model_has_an_onnx_graph(int8):
    copy = tflite(Path("copy.tflite"), last="LOGISTIC", int8=int8)
    candidate, manifest = compared(tflite(LITE, last="LOGISTIC"), copy)
    assert oracles(manifest)[0] == "labels"
    assert candidate["verdict"] == ("close" if int8 else "same")


def test_values_alone_show_sigmoids_but_a_graph_knows_better():
    weights = np.random.default_rng(0).normal(0, 0.002, (192, 4)).astype(np.float32)

    def sigmoids(batch):
        return expit((batch.reshape(len(batch), -1) - 128.0) @ weights)

    def others(batch):
        return sigmoids(batch) * np.float32(0.999)

    assert oracles(compared(sigmoids, others)[1])[0] == "labels"

    text = """m (float[N, 8, 8, 3] x) => (float[N, 4] logits) {
        flat = Flatten(x)
        logits = MatMul(flat, w)
    }"""
    graph = save(proto(text, w=abs(weights)), Path())
    candidate, manifest = compared(graph, lambda batch: batch.reshape(-1, 192) / 255 @ abs(weights))
    assert (oracles(manifest)[0], candidate["verdict"]) == ("argmax", "same")
