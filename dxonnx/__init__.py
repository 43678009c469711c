"""Find the inputs on which ONNX models that should agree do not."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dxonnx.errors import DxonnxError

if TYPE_CHECKING:
    # From their own modules, or a type checker takes these names for the modules.
    from dxonnx.api.backdoor import backdoor
    from dxonnx.api.blame import blame
    from dxonnx.api.calls import Run, measure_coverage, run, verify
    from dxonnx.api.compare import compare

__version__ = "0.1.0"
__all__ = [
    "DxonnxError",
    "Run",
    "__version__",
    "backdoor",
    "blame",
    "compare",
    "measure_coverage",
    "run",
    "verify",
]

# onnxruntime sends usage events to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that `dxonnx --help` need not wait for onnxruntime."""
    if name in __all__:
        return getattr(import_module("dxonnx.api"), name)
    raise AttributeError(f"module 'dxonnx' has no attribute {name!r}")
