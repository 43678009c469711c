"""What this machine's devices do in onnxruntime, found out by running small models on them.

The GPU build lists CUDA on any machine, so being listed is no sign that it works.
"""

import contextlib
import functools
import importlib.util
import io
import re
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime as ort

from dxonnx.backends import gpu
from dxonnx.backends.base import CUDA
from dxonnx.backends.device import Provider
from dxonnx.backends.onnx.graph.weights import Serialised
from dxonnx.backends.onnx.runtime.session import Session
from dxonnx.core.errors import ModelError

# A convolution and a product, since cuDNN and cuBLAS can each be missing.
_CUDA_PROBE = """
<ir_version: 8, opset_import: ["": 17]>
probe (float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y) <float[1, 1, 1, 1] w = {2}> {
    doubled = Conv(x, w)
    y = MatMul(doubled, x)
}
"""
# Two products of 255 and 127 together pass 16 bits.
_INT8_PROBE = """
<ir_version: 8, opset_import: ["": 17]>
probe (uint8[2, 4] x) => (int32[2, 1] y) <int8[4, 1] w = {127, 127, 127, 127}> {
    y = MatMulInteger(x, w)
}
"""


@functools.cache
def cuda_problem() -> str | None:
    if CUDA not in ort.get_available_providers():
        return "this build of onnxruntime has no CUDA provider"
    if problem := gpu.driver_problem():  # asked first, which spares loading CUDA's libraries
        return problem
    if (problem := provider_problem()) is None:
        return None
    return problem + _version_advice(getattr(ort, "cuda_version", ""), _torchs_cuda())


def _version_advice(ours: str, torchs: str) -> str:
    """onnxruntime borrows the CUDA libraries that pip installed for torch."""
    needed, installed = (version.partition(".")[0] for version in (ours, torchs))
    if not needed or not installed or needed == installed:
        return ""
    return (
        f". This onnxruntime-gpu needs CUDA {needed}, but torch came with CUDA {installed}; "
        "install builds for the same one"
    )


def _torchs_cuda() -> str:
    """Read from its file, since importing torch takes seconds."""
    spec = importlib.util.find_spec("torch")
    with contextlib.suppress(OSError):
        text = Path(spec.origin).with_name("version.py").read_text() if spec and spec.origin else ""
        if found := re.search(r"^cuda\b.*= ['\"]([\d.]+)", text, re.MULTILINE):
            return found[1]
    return ""


def provider_problem() -> str | None:
    """Runs a small model on the CUDA provider, and says what went wrong if anything did."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        ort.preload_dlls()  # finds the CUDA and cuDNN that pip installed for torch
    failures = [line for line in printed.getvalue().splitlines() if line.startswith("Failed")]
    detail = f" ({failures[0]})" if failures else ""
    try:
        session = _open(_CUDA_PROBE, "cuda")
        if session.provider != CUDA:
            return f"onnxruntime could not start its CUDA provider and fell back to the CPU{detail}"
        session.run({"x": np.ones((1, 1, 2, 2), np.float32)})
    except (ModelError, MemoryError) as error:
        return f"the CUDA provider fails on {str(error).rstrip('.')}{detail}"
    return None


@functools.cache
def int8_sums_overflow() -> bool:
    """Whether this CPU's int8 kernels clip pairs of products to 16 bits, as without VNNI."""
    (sums,) = _open(_INT8_PROBE, "cpu").run({"x": np.full((2, 4), 255, np.uint8)})
    return bool((sums != 4 * 255 * 127).any())


def _open(text: str, provider: Provider) -> Session:
    model = Serialised(onnx.parser.parse_model(text).SerializeToString())
    return Session(model, Path("a test model"), provider, "all")
