"""Find the inputs on which ONNX models that should agree do not."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dxonnx.core.errors import DxonnxError
from dxonnx.core.version import __version__

if TYPE_CHECKING:
    from dxonnx.api.calls import backdoor, certify, compare, prove, run
    from dxonnx.api.exporting import export
    from dxonnx.api.folders import Run, share, verify
    from dxonnx.api.retraining import retrain
    from dxonnx.api.tools import blame, measure_coverage, mend, record

__all__ = [
    "DxonnxError",
    "Run",
    "__version__",
    "backdoor",
    "blame",
    "certify",
    "compare",
    "export",
    "measure_coverage",
    "mend",
    "prove",
    "record",
    "retrain",
    "run",
    "share",
    "verify",
]
_NAMES_BY_MODULE = {
    "calls": ("backdoor", "certify", "compare", "prove", "run"),
    "exporting": ("export",),
    "folders": ("Run", "share", "verify"),
    "retraining": ("retrain",),
    "tools": ("blame", "measure_coverage", "mend", "record"),
}

# onnxruntime sends usage events to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that `dxonnx --help` need not wait for onnxruntime."""
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"dxonnx.api.{module}"), name)
    raise AttributeError(f"module 'dxonnx' has no attribute {name!r}")
