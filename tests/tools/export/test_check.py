import numpy as np
import onnxruntime

from dxonnx.tools.export import check
from tests.builders import proto, save

RISKY = """g (float16[N, 2, 3] x) => (y) { t = Transpose<perm = [1, 0, 2]>(x) y = MatMul(t, w) }"""


def test_a_float16_export_that_crashes_the_optimiser_is_checked_below_that(tmp_path, monkeypatch):
    path, levels = save(proto(RISKY, w=np.eye(3, dtype=np.float16)), tmp_path), []
    x = np.arange(12, dtype=np.float16).reshape(2, 2, 3)
    np.savez(tmp_path / "probe.npz", **{"input x": x, "output y": x.swapaxes(0, 1)})
    real = onnxruntime.InferenceSession

    def session(model, options, **keys):
        levels.append(options.graph_optimization_level)
        return real(model, options, **keys)

    monkeypatch.setattr(check, "crashes", lambda *_: True)
    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    result = check.check(path, [tmp_path / "probe.npz"], "source")
    assert levels == [onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED]
    assert result.difference == 0
    assert 'optimization = "extended"' in result.notes[0]
