"""What a device answered takes a candidate's place."""

from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import dxonnx
from tests.backends.runtimes.support import compared
from tests.backends.runtimes.tflite import onnx_twin, tflite
from tests.builders import cli

ONNX, INT8, PHONE = Path("model.onnx"), Path("int8.tflite"), Path("phone.npz")


@pytest.fixture
def answers():
    """As a device's own program would gather them."""
    models = onnx_twin(ONNX), tflite(INT8, int8=True)
    assert cli("record", *models, "--seeds", "seeds.npy", "--out", "inputs.npz").exit_code == 0
    inputs, device, rows = np.load("inputs.npz"), Interpreter(str(INT8)), []
    device.allocate_tensors()
    for row in inputs["pixels"]:
        device.set_tensor(device.get_input_details()[0]["index"], row)
        device.invoke()
        rows.append(device.get_tensor(device.get_output_details()[0]["index"]))
    return {"dxonnx_key": inputs["dxonnx_key"], "scores": np.array(rows)}


def saved(arrays):
    np.savez(PHONE, **arrays)
    return PHONE


def everyday(manifest):
    conditions = manifest["comparison"]["pairs"][0]["conditions"]
    return {c["name"]: c["drift"]["value"] for c in conditions if not c.get("is_call")}


@pytest.mark.parametrize(
    "stored", [lambda s: s, lambda s: s[:, 0].astype(int), lambda s: (s + 128.0) / 256]
)
def test_it_gives_what_the_file_itself_gives(answers, stored):
    candidate, manifest = compared(ONNX, saved(answers | {"scores": stored(answers["scores"])}))
    live, wanted = compared(ONNX, INT8)
    assert everyday(manifest) == pytest.approx(everyday(wanted), rel=0.02)
    assert candidate["verdict"] == live["verdict"] == "close"
    assert "no other way of calling was tried" in manifest["comparison"]["pairs"][0]["calls"]
    assert "run model.onnx DEPLOYED_FILE" in (manifest["out"] / "report.html").read_text()
    assert candidate["cost"]["milliseconds"] is None
    assert dxonnx.verify(manifest["out"])["ok"]


def test_a_faulty_device_does_not_pass(answers):
    _, manifest = compared(ONNX, saved(answers | {"scores": answers["scores"][..., ::-1]}))
    assert manifest["comparison"]["pairs"][0]["verdict"] in ("differs", "broken")
    assert dxonnx.verify(manifest["out"])["ok"]


def test_a_recording_of_other_inputs_is_refused_before_anything_is_written(answers, pixels):
    pixels[70, 0, 0] += 9
    np.save("others.npy", pixels)
    with pytest.raises(dxonnx.DxonnxError, match=r"does not belong .* seed 70 \(unchanged\)"):
        dxonnx.compare(ONNX, saved(answers), seeds="others.npy", out="out")
    with pytest.raises(dxonnx.DxonnxError, match="does not belong"):
        dxonnx.compare({"path": ONNX, "mean": 0.5}, PHONE, seeds="seeds.npy", out="out")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda a: {"scores": a["scores"]}, "nothing shows which inputs it answers"),
        (lambda a: a | {"scores": a["scores"][1:]}, "each needs its row"),
        (lambda a: a | {"scores": a["scores"][..., 1:]}, r"but the model gives \[1, 4\]"),
        (lambda a: a | {"dxonnx_key": np.arange(3)}, "is not as `dxonnx record` wrote it"),
        (lambda a: dict(np.load("inputs.npz")), "none of its answers"),
    ],
)
def test_a_faulty_recording_is_refused(answers, spoil, cause):
    with pytest.raises(dxonnx.DxonnxError, match=rf"phone\.npz: .*{cause}"):
        compared(ONNX, saved(spoil(answers)))


def test_it_can_only_be_a_candidate(answers):
    with pytest.raises(dxonnx.DxonnxError, match=r"phone\.npz: is a recording"):
        dxonnx.run([ONNX, saved(answers)], seeds="seeds.npy", out="run")
    with pytest.raises(dxonnx.DxonnxError, match=r"phone\.npz: is a recording"):
        compared(PHONE, ONNX)


def test_the_inputs_never_replace_a_file(answers):
    with pytest.raises(dxonnx.DxonnxError, match="already exists"):
        dxonnx.record(ONNX, seeds="seeds.npy", out="inputs.npz")
    written = dxonnx.record(ONNX, seeds="seeds.npy", out="more/inputs.npz")
    assert np.load("more/inputs.npz")["image"].shape == (written["calls"], 1, 3, 8, 8)
