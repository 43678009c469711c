"""The public Python API. `dxonnx.__all__` says which of it is promised."""

from dxonnx.api.backdoor import backdoor
from dxonnx.api.blame import blame
from dxonnx.api.calls import Run, measure_coverage, run, verify
from dxonnx.api.compare import compare

__all__ = ["Run", "backdoor", "blame", "compare", "measure_coverage", "run", "verify"]
