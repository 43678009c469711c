import numpy as np
import onnxruntime
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from dxonnx.errors import DeviceError
from dxonnx.gradients import twin
from dxonnx.gradients.links import LINKS
from dxonnx.graph import open_model
from dxonnx.model.decoders.classes import Classes
from dxonnx.runtime import DeviceChoice, Session, device, environment, limit_threads, resolve_device
from dxonnx.runtime.session import CPU, CUDA
from tests.builders import proto, save
from tests.gradients.test_gradient import PIXELS, network
from tests.graph.support import backward, batched, dense, load, seeds, singly, tensors

CHOICE = resolve_device("auto")
without_cuda = pytest.mark.skipif(CHOICE.name == "cuda", reason="CUDA works here")
with_cuda = pytest.mark.skipif(CHOICE.name == "cpu", reason=f"no CUDA: {CHOICE.reason}")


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
    assert "CUDA provider" in device.provider_problem()
    assert capfd.readouterr() == ("", "")


def test_a_cuda_session_asks_for_no_tf32_and_reports_what_it_got(tmp_path, monkeypatch):
    asked, real = [], onnxruntime.InferenceSession

    def falls_back(model, options, providers, enable_fallback):
        asked.extend(providers)
        return real(model, options, [CPU])

    monkeypatch.setattr(onnxruntime, "InferenceSession", falls_back)
    file = open_model(save(dense(), tmp_path))
    assert Session(file.untouched(), file.path, "cuda", "all").provider == CPU
    assert (asked[0][0], asked[0][1]["use_tf32"]) == (CUDA, "0")


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA works in torch here")
def test_cuda_in_onnxruntime_alone(monkeypatch):
    monkeypatch.setattr(twin, "resolve_device", lambda _: DeviceChoice("cuda"))
    assert twin.torch_device("auto") == "cpu"
    with pytest.raises(DeviceError, match="works in onnxruntime, but"):
        twin.torch_device("cuda")


@pytest.mark.parametrize(("batching", "rows"), [("native", 2), ("vmap", 1), ("loop", 1)])
def test_nothing_is_left_on_the_cpu(tmp_path, batching, rows):
    text = "g (float[N, 6] x) => (float[N, 3] y) { l = MatMul(x, w) y = Softmax(l) }"
    graph = open_model(save(proto(text, w=(6, 3)), tmp_path)).graph()
    decoder = Classes("y", "probabilities", 3, class_map=(1, -1, 0))
    link = LINKS["classes"].at(decoder, "y", {"y": [np.ones((rows, 3))]}, rows)
    with FakeTensorMode(allow_non_fake_inputs=True):
        view = twin.Twin(twin.converted(graph, "cuda"), batching, ["x"], True, rows)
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
@with_cuda
def test_every_view_on_cuda_matches_the_cpu(tmp_path):
    gpu, cpu, batch = network(tmp_path, device="cuda"), network(tmp_path), seeds(PIXELS, 6)
    assert (gpu.model.provider, gpu.gradient.device) == (CUDA, "cuda")
    for view in (
        lambda head: singly(head, batch),
        lambda head: batched(head, batch),
        lambda head: head.model.activations(batch).scaled,
        lambda head: backward(head.gradient.forward(batch, np.arange(6)), np.eye(6, 3), np.ones(6)),
    ):
        np.testing.assert_allclose(view(gpu), view(cpu), atol=2e-5)  # too tight for TF32
