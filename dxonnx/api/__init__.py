"""The public Python API. `dxonnx.__all__` says which of it is promised."""

from dxonnx.api.calls import Run, measure_coverage, run, verify

__all__ = ["Run", "measure_coverage", "run", "verify"]
