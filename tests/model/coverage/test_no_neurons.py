"""A target coverage is never reached by models that have nothing to cover."""

import pytest

import dxonnx
from tests.builders import images, proto, save

TARGET = {"search": {"target_coverage": 0.5}}


def test_a_target_is_not_reached_without_neurons(tmp_path):
    text = "g (float[N, 1, 8, 8] x) => (y) { f = Flatten(x) y = Mul(f, w) }"
    models = [save(proto(text, w=gain), tmp_path, f"{gain}.onnx") for gain in (1.0, 2.0)]
    given = {"seeds": images(tmp_path / "seeds.npy", 2), "constraints": ["light"]}
    with pytest.raises(dxonnx.DxonnxError, match=r"1\.0\.onnx: has no layers of neurons"):
        dxonnx.run(models[:1], out=tmp_path / "one", settings=TARGET, **given)
    run = dxonnx.run(models, out=tmp_path / "two", settings=TARGET, **given)
    assert run.summary()["stop_reason"] == "seeds exhausted"
