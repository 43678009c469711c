"""How a GPU would be used: its batch sizes, shapes, transfers and records. None is needed."""

import itertools
import json
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode

import dxonnx
from dxonnx.audit import run as running
from dxonnx.audit.workers import local
from dxonnx.backends.base import CPU, CUDA, NoGradientError
from dxonnx.backends.batch_size import PaddedSizes
from dxonnx.backends.device import DeviceChoice, is_out_of_memory
from dxonnx.backends.gradients import neurons
from dxonnx.backends.gradients.device import torch_device
from dxonnx.backends.gradients.parity import Trial
from dxonnx.backends.layers import Layer
from dxonnx.backends.onnx.gradients import bfloat16, build, twin
from dxonnx.backends.onnx.runtime import device, network
from dxonnx.bindings.runners.onnxruntime import ModelRunner
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.search import Evaluator
from dxonnx.setup import subjects
from dxonnx.store.reader import RunFolder
from tests.backends.onnx.graph.support import backward, batched, dense, load, seeds, singly, tensors
from tests.backends.onnx.runtime.pretend import convolutional, pretend_gpu
from tests.builders import cli, images, save
from tests.report.vendor import reproduce as run_script

GREY, PHOTOS = ImageSpace.pixels(8, 8, 1), ImageSpace.pixels(224, 224, 3)


def changes(sizes):
    return sum(a != b for a, b in itertools.pairwise(sizes))


def test_padded_sizes_are_few_and_seldom_change():
    sizes, wanted = PaddedSizes(), [100, 3, 90, 1, 40, *[20] * 8, *[2] * 8, 33]
    chosen = [sizes.choose(rows, 128) for rows in wanted]
    assert [size for size, _ in itertools.groupby(chosen)] == [128, 32, 8, 128]
    assert all(size >= rows for size, rows in zip(chosen, wanted, strict=True))
    assert [sizes.choose(1, most) for most in (3, 1)] == [3, 1]


def test_verdicts_and_batches_keep_their_own_shapes(tmp_path, monkeypatch):
    path, batch = convolutional(tmp_path), seeds(GREY, 60)
    expected = singly(load(path, GREY), batch)
    sessions = pretend_gpu(monkeypatch)
    head = load(path, GREY, device="auto")
    for count in (60, 7, 31, 2, 45):
        np.testing.assert_allclose(batched(head, batch[:count]), expected[:count], atol=1e-5)
        head.verdict(batch[:2])
    verdicts, batches = sessions
    assert (set(verdicts), batches[-5:]) == ({1}, [64] * 5)


def test_a_model_without_convolutions_is_neither_padded_nor_loaded_twice(tmp_path, monkeypatch):
    sessions = pretend_gpu(monkeypatch)
    load(save(dense(), tmp_path), tensors(6), device="auto").answers(seeds(tensors(6), 7))
    assert [rows[-1] for rows in sessions] == [7]


@pytest.mark.parametrize(("gigabytes", "rows"), [(16, 32), (80, 128)])
def test_batches_of_photos_are_sized_for_the_gpu(tmp_path, monkeypatch, gigabytes, rows):
    sessions = pretend_gpu(monkeypatch, gigabytes * 2**30)
    monkeypatch.setattr(network.GraphNetwork, "bytes_per_input", 24 * 2**20)  # as for ResNet-18
    load(convolutional(tmp_path), GREY, device="auto").answers(seeds(GREY, 256))
    assert max(sessions[-1]) == rows
    counts = [len(list(Evaluator(PHOTOS, on_gpu=each).batches(110))) for each in (False, True)]
    assert counts == [19, 1]


def test_padding_gives_way_when_memory_runs_out(tmp_path, monkeypatch):
    sessions = pretend_gpu(monkeypatch, most_rows=5)
    head, batch = load(convolutional(tmp_path), GREY, device="auto"), seeds(GREY, 9)
    np.testing.assert_allclose(batched(head, batch), singly(head, batch), atol=1e-5)
    assert (head.batching, max(sessions[-1])) == ("native", 4)


def test_the_words_of_cudnn_and_cublas_mean_out_of_memory():
    for text in "the resource allocation failed", "STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED":
        assert is_out_of_memory(RuntimeError(text))
    assert not is_out_of_memory(RuntimeError("CUDNN_STATUS_EXECUTION_FAILED"))


def test_a_run_on_a_gpu_is_recorded_and_goes_on_without_one(tmp_path, monkeypatch):
    monkeypatch.setattr(subjects, "_VALUES_PER_SHARD", 8 * 64)
    models = [convolutional(tmp_path, f"m{gain}.onnx", gain) for gain in (1.0, 2.0)]
    out, given = tmp_path / "run", images(tmp_path / "seeds.npy", 40)
    command = "run", *models, "--seeds", given, "--constraint", "linf:eps=32", "--out", out
    with monkeypatch.context() as patch:
        sessions = pretend_gpu(patch)
        assert "Using the CPU for gradients: torch is too old." in cli(*command).stderr
    record = json.loads((out / "run.json").read_text())
    assert (record["provider"], record["models"][0]["gradient_device"]) == (CUDA, "cpu")
    assert record["shard_size"] == 64
    # The opening comparison calls the files with 8 seeds, as its condition `batch`.
    assert {rows for session in sessions for rows in session} <= {1, 8, 16, 64}
    assert 20 * sum(map(changes, sessions)) < sum(map(len, sessions))
    findings = list(dxonnx.Run(out).findings())
    assert findings

    monkeypatch.setattr(device, "cuda_problem", lambda: "it is gone")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    _, said = run_script(out)
    assert "m1.0: ran on CUDA in the audit, but on the CPU here" in said
    assert "The models disagree" in said
    assert cli(*command, "--resume").exit_code == 0
    assert (RunFolder(out).manifest.shard_size, list(dxonnx.Run(out).findings())) == (64, findings)


def test_two_local_workers_are_given_the_one_gpu(tmp_path, monkeypatch):
    def refused(recipe, models, environment):
        given.append(environment["CUDA_VISIBLE_DEVICES"])
        if len(given) == 2:
            raise dxonnx.DxonnxError("enough")
        return type("Worker", (), {"close": lambda self: None})()

    given = []
    pretend_gpu(monkeypatch)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setattr(subjects, "_MOST_SEEDS", 8)
    monkeypatch.setattr(local, "_Worker", refused)
    model, source = convolutional(tmp_path), images(tmp_path / "seeds.npy", 16)
    with pytest.raises(dxonnx.DxonnxError, match="enough"):
        dxonnx.run([model], seeds=source, out=tmp_path / "run", workers=2)
    assert given == ["3", "3"]


def test_torch_takes_the_gpu_without_onnxruntime(monkeypatch):
    pretend_gpu(monkeypatch)
    monkeypatch.setattr(device, "cuda_problem", lambda: "it has no provider")
    monkeypatch.setattr("dxonnx.backends.gradients.device._cuda_problem", lambda: None)
    assert [torch_device(each).name for each in ("auto", "cpu")] == ["cuda", "cpu"]
    with pytest.raises(dxonnx.DxonnxError, match="it has no provider"):
        torch_device("cuda")
    (note,) = running._device_notes("auto", {"cuda"})
    assert note == "Using the CPU, except for gradients: it has no provider."


def test_a_gradient_that_fails_on_the_gpu_is_computed_on_the_cpu(tmp_path, monkeypatch):
    def converted(model, place):
        if place == "cuda":
            raise NoGradientError("it runs out of memory")
        return twin.converted(model, place)

    monkeypatch.setattr(build, "torch_device", lambda _: DeviceChoice("cuda"))
    monkeypatch.setattr(build, "converted", converted)
    head = load(convolutional(tmp_path), GREY, device="auto")
    assert head.gradient.device == "cpu"
    assert "on the GPU it runs out of memory" in head.model.warnings[-1]


def test_builds_for_different_cudas_are_named():
    assert "needs CUDA 12, but torch came with CUDA 13" in device._version_advice("12.8", "13.0")
    assert device._version_advice("13.0", "13.2") == device._version_advice("13.0", "") == ""
    assert device._torchs_cuda() == (torch.version.cuda or "")


def test_the_script_loads_cudas_libraries_first(tmp_path, monkeypatch):
    sessions, before = pretend_gpu(monkeypatch), []
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: before.append(len(sessions)))
    monkeypatch.setattr(onnxruntime, "set_default_logger_severity", lambda _: None)
    runner = ModelRunner(convolutional(tmp_path), {"provider": CUDA}, {}, {})
    assert (before, runner.remark()) == ([0], None)


class Transfers(TorchFunctionMode):
    """Notes the size of each tensor that would come from a GPU."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function is torch.Tensor.numpy:
            self.sizes.append(arguments[0].numel())
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("scaled", [True, False])
def test_layers_are_reduced_where_they_lie(tmp_path, monkeypatch, scaled):
    view, batch = load(convolutional(tmp_path), GREY).gradient, seeds(GREY, 6)
    chosen, weights = np.array([0, 5, 3, -1, 6, 1]), np.arange(6.0)
    expected = view.forward(batch, chosen, scaled)
    monkeypatch.setattr(neurons, "_on_host", neurons._on_device)
    with Transfers() as transfers:
        found = view.forward(batch, chosen, scaled)
        gradient = backward(found, np.zeros((6, 3)), weights)
    assert transfers.sizes == [5, 6 * 3, batch.size]  # the neurons, the scores and the gradient
    np.testing.assert_allclose(found.neurons, expected.neurons, atol=1e-6)
    np.testing.assert_allclose(gradient, backward(expected, np.zeros((6, 3)), weights), atol=1e-7)
    assert gradient.any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_pick_leaves_nothing_on_the_cpu(dtype):
    layer = Layer("conv", 4, "c", 1, 9)
    with FakeTensorMode(allow_non_fake_inputs=True):
        tensor = torch.empty(5, 4, 3, 3, device="cuda", dtype=dtype)
        places = torch.empty(2, 2, dtype=torch.int64, device="cuda")
        pick = neurons.DevicePick(layer, tensor, 5, np.array([1, 3]), places, True)
        gradient = pick.gradient(np.ones(2))
    assert (gradient.device, gradient.shape, gradient.dtype) == (tensor.device, tensor.shape, dtype)
    assert (pick.column.device, pick.column.shape) == (tensor.device, (2, 1))


def test_tf32_is_for_the_rough_view_alone(tmp_path, monkeypatch):
    head, seen = load(convolutional(tmp_path), GREY), []
    view, matmul = head.gradient, torch.backends.cuda.matmul
    before = matmul.allow_tf32
    monkeypatch.setattr("dxonnx.backends.network._LARGE_BYTES", 0)
    monkeypatch.setattr(bfloat16, "has_bfloat16", lambda _: True)
    monkeypatch.setattr(view, "try_bfloat16", lambda _: None)  # as if that view were not good
    monkeypatch.setattr(view, "device", "cuda")
    trial = Trial(*[np.eye(2)] * 3, [])
    reference = SimpleNamespace(network=head.model.network, trial=lambda *_: trial)
    bfloat16.offer_rough(view, reference, trial)
    for each in view, view.rough:
        with each._arithmetic("cuda"):
            seen.append(getattr(matmul, "fp32_precision", None) == "tf32" or matmul.allow_tf32)
    assert (seen, view.rough._in_bfloat16, matmul.allow_tf32) == ([False, True], False, before)
