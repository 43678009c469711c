import numpy as np
import onnxruntime
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import dxonnx
from dxonnx.backends.base import CPU, CUDA
from dxonnx.backends.device import DeviceChoice, resolve_device
from dxonnx.backends.environment import environment
from dxonnx.backends.gpu import visible_gpus
from dxonnx.backends.gradients.device import torch_device
from dxonnx.backends.gradients.links import LINKS
from dxonnx.backends.gradients.twin import Twin
from dxonnx.backends.onnx.gradients import twin
from dxonnx.backends.onnx.gradients.bfloat16 import has_bfloat16
from dxonnx.backends.onnx.runtime import Session, device
from dxonnx.backends.onnx.runtime.session import silence_onnxruntime
from dxonnx.backends.registry import open_model
from dxonnx.backends.threads import limit_threads
from dxonnx.core.errors import DeviceError
from dxonnx.portable.decoders.classes import Classes
from dxonnx.setup import subjects
from dxonnx.store.reader import RunFolder
from tests.backends.onnx.gradients.test_gradient import PIXELS, network
from tests.backends.onnx.graph.support import backward, batched, dense, load, seeds, singly, tensors
from tests.backends.onnx.runtime.pretend import convolutional, pretend_gpu
from tests.builders import images, proto, save
from tests.report.vendor import reproduce

CHOICE = resolve_device("auto")
without_cuda = pytest.mark.skipif(CHOICE.name == "cuda", reason="CUDA works here")
TORCH = torch_device("auto")
in_onnxruntime = pytest.mark.skipif(CHOICE.name == "cpu", reason=f"onnxruntime: {CHOICE.reason}")
in_torch = pytest.mark.skipif(TORCH.name == "cpu", reason=f"torch: {TORCH.reason}")


@without_cuda
def test_auto_says_why_it_uses_the_cpu_and_cuda_is_an_error(tmp_path):
    path = save(dense(), tmp_path)
    assert load(path, tensors(6), device="auto").model.provider == CPU
    for settings in {"device": "cuda"}, {"provider": "cuda"}:
        with pytest.raises(DeviceError) as raised:
            load(path, tensors(6), **settings)
        assert CHOICE.reason in str(raised.value)


@without_cuda
@pytest.mark.skipif(CUDA not in onnxruntime.get_available_providers(), reason="not the GPU build")
def test_the_gpu_builds_own_fall_back_is_seen_through(capfd):
    silence_onnxruntime()
    assert "CUDA provider" in device.provider_problem()
    assert capfd.readouterr() == ("", "")


def test_a_cuda_session_asks_for_no_tf32_and_reports_what_it_got(tmp_path, monkeypatch):
    asked, real = [], onnxruntime.InferenceSession

    def falls_back(model, options, providers, enable_fallback):
        asked.extend(providers)
        return real(model, options, [CPU])

    monkeypatch.setattr(onnxruntime, "InferenceSession", falls_back)
    file = open_model(save(dense(), tmp_path))
    assert Session(file.file.untouched(), file.path, "cuda", "all").provider == CPU
    assert (asked[0][0], asked[0][1]["use_tf32"]) == (CUDA, "0")


def test_cuda_in_onnxruntime_alone(monkeypatch):
    pretend_gpu(monkeypatch)
    assert torch_device("auto") == DeviceChoice("cpu", "torch is too old")
    with pytest.raises(DeviceError, match="works in onnxruntime, but"):
        torch_device("cuda")


@pytest.mark.parametrize(("batching", "rows"), [("native", 2), ("vmap", 1), ("loop", 1)])
def test_nothing_is_left_on_the_cpu(tmp_path, batching, rows):
    text = "g (float[N, 6] x) => (float[N, 3] y) { l = MatMul(x, w) y = Softmax(l) }"
    graph = open_model(save(proto(text, w=(6, 3)), tmp_path)).file.graph()
    decoder = Classes("y", "probabilities", 3, class_map=(1, -1, 0))
    link = LINKS["classes"].at(decoder, "y", {"y": [np.ones((rows, 3))]}, rows)
    with FakeTensorMode(allow_non_fake_inputs=True):
        view = Twin(twin.converted(graph, "cuda"), batching, ["x"], True, rows)
        scores = link(view({"x": torch.empty(5, 6, device="cuda")}), 5)["scores"]
    assert (scores.device.type, scores.shape) == ("cuda", (5, 2))


def test_threads_can_be_limited(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    before = torch.get_num_threads()
    try:
        limit_threads(1)
        assert (environment()["threads"], torch.get_num_threads()) == (1, 1)
    finally:
        torch.set_num_threads(before)


@pytest.mark.cuda
@in_onnxruntime
def test_onnxruntime_on_cuda_matches_the_cpu(tmp_path):
    gpu, cpu, batch = network(tmp_path, device="auto"), network(tmp_path), seeds(PIXELS, 6)
    assert gpu.model.provider == CUDA
    for view in (
        lambda head: singly(head, batch),
        lambda head: batched(head, batch),
        lambda head: head.model.activations(batch).scaled,
    ):
        np.testing.assert_allclose(view(gpu), view(cpu), atol=2e-5)  # too tight for TF32


@pytest.mark.cuda
@in_torch
def test_torch_on_cuda_matches_the_cpu(tmp_path):
    def slopes(view):
        return backward(view.forward(seeds(PIXELS, 6), np.arange(6) * 2), np.eye(6, 3), np.ones(6))

    gpu = network(tmp_path, device="auto", provider="cpu").gradient
    expected = slopes(network(tmp_path).gradient)
    assert gpu.device == "cuda"
    np.testing.assert_allclose(slopes(gpu), expected, atol=1e-4 * abs(expected).max())
    for attempt in (gpu.try_tf32, gpu.try_bfloat16) if has_bfloat16("cuda") else ():
        attempt(lambda _: True)
        assert np.corrcoef(slopes(gpu.rough).ravel(), expected.ravel())[0, 1] > 0.9


@pytest.mark.cuda
@pytest.mark.skipif(CHOICE.name == TORCH.name == "cpu", reason=f"no CUDA: {CHOICE.reason}")
@pytest.mark.parametrize("workers", [1, 2])
def test_an_audit_uses_each_library_on_the_device_that_it_has(tmp_path, monkeypatch, workers):
    monkeypatch.setattr(subjects, "_MOST_SEEDS", 16)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", (visible_gpus() or [""])[0])  # they share it
    models = [convolutional(tmp_path, f"m{gain}.onnx", gain) for gain in (1.0, 2.0)]
    source, out = images(tmp_path / "seeds.npy", 32), tmp_path / "run"
    dxonnx.run(models, seeds=source, out=out, constraints=["linf:eps=32"], workers=workers)
    manifest = RunFolder(out).manifest
    assert (manifest.provider == CUDA) == (CHOICE.name == "cuda")
    assert {model.gradient_device for model in manifest.models} == {TORCH.name}
    assert manifest.validation.held == manifest.counts.findings > 0
    status, said = reproduce(out)
    assert (status, "on the CPU here" in said) == (0, False)
