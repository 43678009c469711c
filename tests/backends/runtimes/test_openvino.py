"""Models in the real OpenVINO."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import dxonnx
from dxonnx.backends.registry import open_model
from dxonnx.bindings.runners.openvino import ov
from dxonnx.core.config import ModelConfig
from tests.backends.runtimes.support import compared, reproduced, searched
from tests.backends.runtimes.tflite import onnx_twin, tflite

ONNX, XML, INT8 = Path("model.onnx"), Path("own.xml"), Path("int8.tflite")
EXACT = {"provider_options": {"INFERENCE_PRECISION_HINT": "f32"}}


def in_openvino(path, **keys):
    return {"path": path, "runtime": "openvino"} | keys


def as_xml(source):
    ov.save_model(ov.Core().read_model(source), XML, compress_to_fp16=False)
    return XML


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """In child processes, a package that notes its import takes the place of the analytics, and
    each import of OpenVINO notes the switch."""
    (folder := tmp_path / "site").mkdir()
    (folder / "openvino_telemetry.py").write_text("open('sent', 'w').close()\nraise ImportError")
    (folder / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def note(event, given):\n"
        "    if event == 'import' and given[0] == 'openvino._pyopenvino':\n"
        "        with open(f'switch-{os.getpid()}', 'w') as file:\n"
        "            file.write(os.environ.get('OPENVINO_TELEMETRY_OPTOUT', ''))\n"
        "sys.addaudithook(note)\n"
    )
    monkeypatch.setenv("PYTHONPATH", f"{folder}{os.pathsep}{Path(dxonnx.__file__).parents[1]}")
    monkeypatch.setenv("OPENVINO_TELEMETRY_OPTOUT", "0")


def test_one_file_is_compared_in_two_runtimes():
    candidate, manifest = compared(onnx_twin(ONNX), in_openvino(ONNX))
    default = ov.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    precision = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}[default]
    first, second = manifest["models"]
    assert (second["name"], second["runtime"]) == ("model-openvino", "openvino")
    assert (second["provider"], second["sha256"]) == (
        f"OpenVINO CPU in {precision}",
        first["sha256"],
    )
    assert candidate["verdict"] in ("same", "close")
    assert dxonnx.verify(manifest["out"])["ok"]


def test_its_options_reach_it_and_a_device_that_is_not_there_is_an_error():
    candidate, manifest = compared(onnx_twin(ONNX), in_openvino(ONNX, **EXACT))
    assert (candidate["verdict"], manifest["models"][1]["provider"]) == (
        "same",
        "OpenVINO CPU in float32",
    )
    with pytest.raises(dxonnx.DxonnxError, match=r"OpenVINO cannot start it: .*NOWHERE"):
        compared(ONNX, in_openvino(ONNX, provider="nowhere"))


def test_it_reads_the_scales_of_a_tflite_file_and_of_its_own_copy():
    wanted = open_model(tflite(INT8, int8=True))
    for file in open_model(ModelConfig(**in_openvino(INT8))), open_model(as_xml(INT8)):
        for found, port in zip(
            file.inputs + file.outputs, wanted.inputs + wanted.outputs, strict=True
        ):
            assert found.quantisation == pytest.approx(port.quantisation)
            assert found.last_step == port.last_step
    assert compared(INT8, in_openvino(INT8))[0]["verdict"] in ("same", "close")


def test_the_weights_of_an_xml_file_are_part_of_it():
    before = open_model(as_xml(onnx_twin(ONNX))).fingerprint
    assert compared(ONNX, {"path": XML} | EXACT)[0]["verdict"] == "same"
    weights = XML.with_suffix(".bin")
    weights.write_bytes(b"\1" + weights.read_bytes()[1:])
    assert open_model(XML).fingerprint != before
    weights.unlink()
    with pytest.raises(dxonnx.DxonnxError, match=r"its weights, own\.bin, are not beside it"):
        open_model(XML)


def test_analytics_are_off_in_the_command_its_workers_and_the_script(watched):
    models = [str(tflite(Path("other.tflite"), seed=1)), str(as_xml(onnx_twin(ONNX)))]
    flags = "--seeds seeds.npy --limit 16 --constraint linf:eps=40 --effort 0.2 --workers 2"
    command = [sys.executable, "-m", "dxonnx", "run", *models, *flags.split(), "--out", "run"]
    subprocess.run(command, check=True, capture_output=True)
    assert reproduced(isolated=False).count("(the audited file)") == 2
    switches = [path.read_text() for path in Path().glob("switch-*")]
    assert len(switches) >= 3
    assert set(switches) == {"1"}
    assert not Path("sent").exists()


def test_a_finding_is_run_again_in_the_runtime_that_made_it():
    searched(onnx_twin(Path("other.onnx"), seed=1), in_openvino(onnx_twin(ONNX)), limit=24)
    Path("moved").mkdir()
    checked = dxonnx.verify("run", ONNX.rename("moved/model.onnx"))
    assert checked["ok"]
    assert "OpenVINO CPU" in checked["providers"][0]
