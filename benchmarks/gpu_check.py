"""Time a ResNet-18 on the CPU and the GPU, and run the CUDA tests. Nothing is downloaded.

The exit status is 0 only if both libraries used a GPU and the tests passed. It is 1 if a test
failed, and 2 if either library has no GPU.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from benchmarks.measuring import ROOT
from dxonnx.backends.device import resolve_device
from dxonnx.backends.gradients.device import torch_device
from dxonnx.backends.gradients.trace import Gradient
from dxonnx.backends.registry import open_model
from dxonnx.core.config import Config, Device, ModelConfig
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Array
from dxonnx.setup.assembly import assemble
from dxonnx.setup.loading import load_model

_SPACE = ImageSpace.pixels(224, 224, 3)
_SECONDS = 1.5  # for each figure
_ROWS = {"cpu": 4, "cuda": 128}
_WORK = ("verdicts", "batches", "gradients", "rough gradients")


def resnet18(path: Path) -> Path:
    """Its architecture with random weights, which take as long to run as trained ones."""
    rng, weights, lines = np.random.default_rng(0), dict[str, Array](), list[str]()

    def convolve(source: str, before: int, after: int, side: int, stride: int) -> str:
        name, pad = f"c{len(weights)}", side // 2
        weights[f"{name}w"] = rng.normal(0, (before * side**2) ** -0.5, (after, before, side, side))
        window = f"strides = [{stride}, {stride}], pads = {[pad] * 4}"
        lines.append(f"{name} = Conv<{window}>({source}, {name}w)")
        return name

    def apply(operator: str, *sources: str) -> str:
        lines.append(f"t{len(lines)} = {operator}({', '.join(sources)})")
        return f"t{len(lines) - 1}"

    pool = "MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>"
    last, before = apply(pool, apply("Relu", convolve("x", 3, 64, 7, 2))), 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // before
        inner = apply("Relu", convolve(last, before, width, 3, stride))
        skip = last if stride == 1 else convolve(last, before, width, 1, stride)
        last, before = apply("Relu", apply("Add", convolve(inner, width, width, 3, 1), skip)), width
    weights["dense"] = rng.normal(0, 512**-0.5, (512, 1000))
    lines.append(f"y = MatMul({apply('Flatten', apply('GlobalAveragePool', last))}, dense)")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> '
        f"g (float[N, 3, 224, 224] x) => (float[N, 1000] y) {{ {' '.join(lines)} }}"
    )
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    onnx.save(model, path)
    return path


def rates(path: Path, device: Device) -> list[str]:
    """A cell for each kind of work. Under "auto", one that did not run on the GPU is empty."""
    place = "cpu" if device == "cpu" else "cuda"
    shape = _ROWS[place], *_SPACE.shape
    batch = np.random.default_rng(0).integers(0, 256, shape).astype(np.float32)
    entry = ModelConfig(path=path)
    model = load_model(open_model(path), entry, "resnet18", _SPACE, batch[:2], device=device)
    head: Head = assemble(Config(models=[entry]), [model], [])[0].heads[0]
    cells = ["-"] * len(_WORK)
    if model.network.on_gpu == (place == "cuda"):
        cells[:2] = _rate(head.verdict, batch[:4]), _rate(head.answers, batch)
    if (view := head.gradient) and view.device == place:
        rows = batch[: view.batch_size]
        cells[2:] = (_rate(partial(_differentiate, each), rows) for each in (view, view.rough))
    for warning in filter(None, [*model.warnings, head.no_gradient_reason]):
        print(f"On {place}: {warning}")
    return cells


def _differentiate(view: Gradient, batch: Array) -> None:
    """With a coverage term, as in a search."""
    trace = view.forward(batch, np.arange(len(batch)) * 17)
    trace.backward(trace.answers, np.ones(len(batch)))


def _rate(work: Callable[[Array], object], batch: Array) -> str:
    """Each call ends with its results on the host, so the GPU has finished them."""

    def call() -> None:
        # A large model's latest answers are remembered, so every input must be new.
        batch[:, 0] = rng.integers(0, 256, batch[:, 0].shape)
        work(batch)

    rng = np.random.default_rng()
    call()
    start, done = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < _SECONDS:
        call()
        done += len(batch)
    return f"{done / seconds:,.1f}"


def main() -> int:
    choices = {"onnxruntime": resolve_device("auto"), "torch": torch_device("auto")}
    missing = {library: choice.reason for library, choice in choices.items() if choice.reason}
    has_gpu = len(missing) < len(choices)
    with tempfile.TemporaryDirectory() as folder:
        path = resnet18(Path(folder) / "resnet18.onnx")
        on_cpu, on_gpu = rates(path, "cpu"), rates(path, "auto") if has_gpu else ["-"] * len(_WORK)
    print(f"{'ResNet-18, evaluations a second':<34}{'CPU':>10}{'GPU':>10}")
    for work, cpu, gpu in zip(_WORK, on_cpu, on_gpu, strict=True):
        print(f"  {work:<32}{cpu:>10}{gpu:>10}", flush=True)
    tests = [sys.executable, "-m", "pytest", "-m", "cuda", "-q", "-rs"]
    failed = has_gpu and subprocess.run(tests, cwd=ROOT, check=False).returncode != 0
    for library, reason in missing.items():
        print(f"NOT CHECKED: {library} has no GPU: {reason}.")
    if not has_gpu:
        print("No CUDA test was run, and nothing was measured on a GPU.")
    elif failed or (not missing and "-" in on_gpu):
        print("FAILED: a CUDA test failed, or some work did not run on the GPU.")
        return 1
    elif not missing:
        print("Both libraries work on the GPU.")
    return 2 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
