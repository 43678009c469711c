import onnxruntime
import pytest

from dxonnx.backends.base import CUDA
from tests.backends.onnx.runtime.pretend import convolutional, pretend_gpu
from tests.builders import cli, images


@pytest.mark.parametrize("command", ["run", "backdoor"])
def test_a_file_that_only_cuda_can_run_is_refused_before_the_search(tmp_path, monkeypatch, command):
    models = [convolutional(tmp_path, f"{gain}.onnx", gain) for gain in (1.0, 2.0)]
    pretend_gpu(monkeypatch)
    session = onnxruntime.InferenceSession

    def lacking_a_kernel(model, options, providers, **keywords):
        if providers[0][0] != CUDA and model == models[1].read_bytes():
            raise RuntimeError("Could not find an implementation for Tanh(13)")
        return session(model, options, providers, **keywords)

    monkeypatch.setattr(onnxruntime, "InferenceSession", lacking_a_kernel)
    out, seeds = tmp_path / "out", images(tmp_path / "seeds.npy", 20)
    result = cli(command, *models, "--seeds", seeds, "--out", out)
    assert result.exit_code == 2
    assert "2.0.onnx: onnxruntime rejects the file" in result.stderr
    assert "This is on the CPU" in result.stderr
    assert not out.exists()
