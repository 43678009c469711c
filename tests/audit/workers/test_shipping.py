import numpy as np
import pytest

from dxonnx.backends.onnx.graph import load
from dxonnx.backends.onnx.runtime import Session
from dxonnx.backends.registry import open_model
from tests.backends.onnx.graph.support import dense
from tests.builders import save


@pytest.mark.parametrize("is_large", [False, True])
def test_a_shipped_file_stays_while_its_weights_are_needed(tmp_path, monkeypatch, is_large):
    ray = pytest.importorskip("ray")
    from dxonnx.audit.workers.remote.shipping import ShippedModel

    monkeypatch.setattr(ray, "put", bytes)
    monkeypatch.setattr(ray, "get", bytes)
    if is_large:
        monkeypatch.setattr(load, "_LARGE_FILE_BYTES", 0)
    original = open_model(save(dense(40, 40), tmp_path))
    copy = ShippedModel.pack(original).unpack(tmp_path / "worker")
    feeds = {"x": np.eye(40, dtype=np.float32)}
    outputs = [
        Session(f.file.untouched(), f.path, "cpu", "all").run(feeds) for f in (original, copy)
    ]
    np.testing.assert_array_equal(*outputs)
    assert (tmp_path / "worker" / "model.onnx").exists() == is_large
    assert copy.cost == original.path.stat().st_size
