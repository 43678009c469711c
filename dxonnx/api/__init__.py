"""The public Python API. `dxonnx.__all__` says which of it is promised."""

from dxonnx.api.blame import blame
from dxonnx.api.calls import Run, measure_coverage, run, verify

__all__ = ["Run", "blame", "measure_coverage", "run", "verify"]
