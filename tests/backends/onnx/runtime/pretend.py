"""A pretended GPU: the driver is a stand-in, and "CUDA" sessions note their calls on the CPU."""

import onnxruntime

from dxonnx.backends import gpu
from dxonnx.backends.base import CPU, CUDA
from dxonnx.backends.onnx.runtime import device
from tests.builders import proto, save


class Driver:
    def __init__(self, memory):
        self.memory = memory

    def cuDeviceGet(self, device, number):
        pass

    def cuDeviceGetCount(self, count):
        count._obj.value = 1

    def cuDeviceTotalMem_v2(self, size, device):
        size._obj.value = self.memory


def pretend_gpu(monkeypatch, memory=16 * 2**30, most_rows=None):
    """Returns a list that gains, per CUDA session, the list of its batch sizes."""
    sessions = []

    class OnCuda(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers, **keywords):
            super().__init__(model, options, [CPU], **keywords)
            self.rows = [] if providers[0][0] == CUDA else None
            sessions.extend([] if self.rows is None else [self.rows])

        def get_providers(self):
            return [CPU] if getattr(self, "rows", None) is None else [CUDA, CPU]

        def run(self, outputs, feeds):
            if self.rows is not None:
                if (rows := len(next(iter(feeds.values())))) > (most_rows or rows):
                    raise RuntimeError("CUBLAS failure 3: the resource allocation failed")
                self.rows.append(rows)
            return super().run(outputs, feeds)

    monkeypatch.setattr(onnxruntime, "InferenceSession", OnCuda)
    monkeypatch.setattr(gpu, "driver_problem", lambda: None)
    monkeypatch.setattr(gpu, "_driver", lambda: Driver(memory))
    monkeypatch.setattr(device, "cuda_problem", lambda: None)
    monkeypatch.setattr(
        "dxonnx.backends.gradients.device._cuda_problem", lambda: "torch is too old"
    )
    return sessions


def convolutional(folder, name="model.onnx", gain=1.0):
    """A classifier of 8x8 grey images. Those of another `gain` disagree with it on some."""
    text = """g (float[N, 1, 8, 8] x) => (float[N, 3] y) {
        d = Sub(x, half) c = Conv(d, w) s = Mul(c, gain) a = Tanh(s)
        f = Flatten(a) y = MatMul(f, last) }"""
    return save(proto(text, w=(4, 1, 3, 3), last=(144, 3), half=0.5, gain=gain), folder, name)
