"""Find the inputs on which ONNX models that should agree do not."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dxonnx.core.errors import DxonnxError
from dxonnx.core.version import __version__

if TYPE_CHECKING:
    from dxonnx.api.calls import Run, backdoor, blame, compare, measure_coverage, run, verify
    from dxonnx.api.certifying import certify
    from dxonnx.api.exporting import export
    from dxonnx.api.mending import mend
    from dxonnx.api.proofs import prove
    from dxonnx.api.record import record
    from dxonnx.api.retraining import retrain
    from dxonnx.api.sharing import share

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
# Under api/; the other names are in calls.
_MODULES = {
    "certify": "certifying",
    "export": "exporting",
    "mend": "mending",
    "record": "record",
    "prove": "proofs",
    "retrain": "retraining",
    "share": "sharing",
}

# onnxruntime sends usage events to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that `dxonnx --help` need not wait for onnxruntime."""
    if name in __all__:
        return getattr(import_module(f"dxonnx.api.{_MODULES.get(name, 'calls')}"), name)
    raise AttributeError(f"module 'dxonnx' has no attribute {name!r}")
