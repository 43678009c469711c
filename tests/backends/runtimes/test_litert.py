"""TFLite files, in the real LiteRT."""

import importlib.metadata
import sys
from pathlib import Path

import numpy as np
import pytest

import dxonnx
from dxonnx.backends.registry import open_model
from dxonnx.portable.oracles.argmax import Argmax
from tests.backends.runtimes.support import compared, reproduced, searched
from tests.backends.runtimes.tflite import CLASSES, FILTERS, in_litert, onnx_twin, tflite
from tests.builders import cli

FLOAT, INT8, ONNX = Path("float.tflite"), Path("int8.tflite"), Path("twin.onnx")


def drift_of(manifest):
    return manifest["comparison"]["pairs"][0]["conditions"][0]["drift"]["value"]


def test_the_drift_of_an_int8_copy_is_that_of_a_plain_script(pixels):
    candidate, manifest = compared(tflite(FLOAT), tflite(INT8, int8=True))
    wanted = abs(in_litert(FLOAT, pixels / 255) - in_litert(INT8, pixels / 255)).sum(1).mean() / 2
    assert drift_of(manifest) == pytest.approx(wanted, rel=0.02)
    assert candidate["verdict"] == "close"
    assert manifest["models"][1]["provider"] == "LiteRT XNNPACK kernels"
    assert manifest["environment"]["versions"]["litert"] == importlib.metadata.version(
        "ai-edge-litert"
    )
    assert dxonnx.verify(manifest["out"])["ok"]
    assert "LiteRT XNNPACK kernels" in (manifest["out"] / "report.html").read_text()


def test_integers_that_state_their_scale_are_no_other_type():
    names = ["pixels", "scores"]
    candidate, _ = compared(tflite(FLOAT, names=names), tflite(INT8, int8=True, names=names))
    assert candidate["verdict"] == "close"
    assert "int8 [" not in candidate["reason"]


def test_pixels_that_miss_the_range_of_a_quantised_input_are_explained():
    copy = tflite(INT8, int8=True)
    assert not any("spans" in note for note in compared(tflite(FLOAT), copy)[1]["warnings"])
    candidate, manifest = compared({"path": FLOAT, "divide": 1}, copy)
    assert candidate["verdict"] in ("differs", "broken")
    assert any("spans 0 to 1," in note and "divide = 255 " in note for note in manifest["warnings"])


def test_the_rows_of_an_8_bit_softmax_are_taken_as_they_are():
    def drift(*rows):
        answers = np.array([(np.log(row),) for row in rows], [("scores", np.float32, 2)])
        return Argmax().drift(answers[:1], answers[1:]).item()

    assert drift([0.5, 0.5], [127 / 256, 127 / 256]) == pytest.approx(1 / 256, rel=1e-3)
    assert drift([0.5, 0.5], [0.49, 0.49]) == 0  # logits, whose sum means nothing


def test_a_signature_names_the_ports():
    file = open_model(tflite(INT8, "ab", int8=True, names=["image", "first", "second"]))
    assert [port.name for port in (*file.inputs, *file.outputs)] == ["image", "first", "second"]
    assert file.inputs[0].quantisation == pytest.approx((1 / 255, -128))
    assert file.precision == "quantised"


def test_other_kernels_run_and_go_on_record():
    entry = {"path": tflite(INT8, int8=True), "provider": "reference"}
    assert compared(INT8, entry)[1]["models"][1]["provider"] == "LiteRT reference kernels"
    with pytest.raises(dxonnx.DxonnxError, match='"xnnpack", "builtin" or "reference"'):
        compared(INT8, entry | {"provider": "cuda"})


def test_the_kernels_of_another_interpreter_go_on_record():
    candidate, manifest = compared(tflite(FLOAT), {"path": FLOAT, "python": sys.executable})
    assert (candidate["verdict"], manifest["provider"]) == ("same", "LiteRT XNNPACK kernels")


def test_its_layers_are_in_real_units(pixels):
    fed = pixels[:1].astype(np.float32)
    own, rounded = (
        open_model(path).started(open_model(path).entry, "cpu").layers({"pixels": values})
        for path, values in (
            (tflite(FLOAT), fed / 255),
            (tflite(INT8, int8=True), (fed - 128).astype(np.int8)),
        )
    )
    assert list(own) == list(rounded) == ["conv_1", "dense_1", "softmax_1"]
    for name, values in own.items():
        np.testing.assert_allclose(rounded[name], values, atol=0.15)
    (model,) = dxonnx.measure_coverage(INT8, seeds="seeds.npy")["models"]
    assert model["total"] == FILTERS + 2 * CLASSES
    assert model["covered"] > 0


def test_it_is_searched_through_its_twin_and_each_finding_holds_in_litert():
    manifest = searched(onnx_twin(ONNX), tflite(INT8, int8=True))
    assert [model.get("gradient_device") for model in manifest["models"]] == ["cpu", None]
    run = dxonnx.Run("run")
    for finding in run.findings():
        scores = in_litert(INT8, run.load(finding["file"])[None] / 255)
        assert scores.argmax() == finding["predictions"][1] != finding["predictions"][0]
    assert reproduced().count("as recorded") == 2


def test_two_files_with_no_gradient_are_searched_by_scores():
    manifest = searched(tflite(FLOAT), tflite(INT8, int8=True, seed=1), limit=24)
    assert {model["no_gradient_reason"] for model in manifest["models"]} == {"LiteRT gives none"}


def test_inspect_and_init_read_it_and_blame_says_what_it_lacks():
    shown = cli("inspect", tflite(INT8, int8=True))
    assert shown.exit_code == 0
    assert "quantised" in shown.output
    assert (
        cli("init", tflite(FLOAT), INT8, "--seeds", "seeds.npy", "--out", "a.toml").exit_code == 0
    )
    with pytest.raises(dxonnx.DxonnxError, match=r"int8\.tflite: blame needs"):
        dxonnx.blame(onnx_twin(ONNX), INT8, seeds="seeds.npy")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: b"", "the file is empty"),
        (lambda content: content[: len(content) // 2], "LiteRT rejects the file"),
        (lambda content: b"version https://git-lfs", "Git LFS pointer"),
    ],
)
def test_a_damaged_file_is_named(spoil, cause):
    FLOAT.write_bytes(spoil(tflite(FLOAT).read_bytes()))
    with pytest.raises(dxonnx.DxonnxError, match=rf"float\.tflite: .*{cause}"):
        open_model(FLOAT)


def test_a_missing_extra_gives_the_line_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    monkeypatch.delitem(sys.modules, "dxonnx.backends.litert.backend", raising=False)
    with pytest.raises(dxonnx.DxonnxError, match=r"pip install 'dxonnx\[litert\]'"):
        open_model(tflite(FLOAT))


def test_the_drift_of_the_real_pairs(data):
    folder = data / "tflite"
    photos, features = folder / "resnet_inputs.npz", folder / "kws_inputs.npy"
    for first, second, seeds, rows in (
        ("pretrainedResnet", "pretrainedResnet_quant", photos, np.load(photos)["images"]),
        ("kws_ref_model_float32", "kws_ref_model", features, np.load(features)),
    ):
        paths = folder / f"{first}.tflite", folder / f"{second}.tflite"
        candidate, manifest = compared({"path": paths[0], "divide": 1}, paths[1], seeds=seeds)
        gaps = np.subtract(*(in_litert(path, rows.astype(np.float32)) for path in paths))
        assert drift_of(manifest) == pytest.approx(abs(gaps).sum(1).mean() / 2, rel=0.02)
        assert candidate["verdict"] == "close"
