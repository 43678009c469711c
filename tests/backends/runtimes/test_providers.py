"""A provider of onnxruntime that is asked for must be the one that runs."""

from pathlib import Path

import onnxruntime as ort
import pytest

import dxonnx
from dxonnx.backends.base import CPU, CUDA
from dxonnx.backends.onnx.runtime import providers, session
from tests.backends.runtimes.support import compared
from tests.backends.runtimes.tflite import onnx_twin

ONNX = Path("model.onnx")


def test_one_that_this_build_lacks_is_refused_with_those_that_it_has():
    with pytest.raises(dxonnx.DxonnxError, match=r'no provider "abacus". It has .*"cpu"'):
        compared(onnx_twin(ONNX), {"path": ONNX, "provider": "AbacusExecutionProvider"})


@pytest.mark.parametrize("name", sorted({*ort.get_available_providers()} - {CPU, CUDA}))
def test_every_other_provider_runs_or_is_an_error(name):
    try:
        _, manifest = compared(onnx_twin(ONNX), {"path": ONNX, "provider": name})
    except dxonnx.DxonnxError as error:
        assert name in str(error)
    else:
        assert manifest["models"][1]["provider"] == name


def test_its_options_reach_the_session_and_go_on_record(monkeypatch):
    asked, real = [], ort.InferenceSession
    monkeypatch.setattr(
        session.ort, "InferenceSession", lambda *a, **k: asked.append(a[2]) or real(*a, **k)
    )
    entry = {"path": onnx_twin(ONNX), "provider": CPU, "provider_options": {"use_arena": False}}
    candidate, manifest = compared(ONNX, entry)
    assert [(CPU, {"use_arena": "0"})] in asked
    assert manifest["settings"]["models"][1]["provider_options"] == {"use_arena": "0"}
    assert candidate["verdict"] == "same"


def test_one_that_takes_no_operator_is_an_error(monkeypatch):
    options = ort.SessionOptions()
    options.add_session_config_entry(providers.RECORD_ASSIGNMENT, "1")
    opened = ort.InferenceSession(onnx_twin(ONNX), options, [CPU])
    monkeypatch.setattr(opened, "get_providers", lambda: ["Idle", CPU])
    with pytest.raises(dxonnx.DxonnxError, match="Idle takes none of its operators"):
        providers.check_ran(opened, providers.Chosen("Idle", {}), ONNX)
