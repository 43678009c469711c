"""`python launch.py MODULE ARGUMENT...` calls that module's `main`, without importing dxonnx."""

import importlib
import sys
import types
from pathlib import Path

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    sys.dont_write_bytecode = True
    # A package of another name, off the path: no file here can then shadow one of the user's.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    for inner in ("", ".tools", ".tools.export"):  # their own code needs dxonnx
        package = sys.modules[f"dxonnx_child{inner}"] = types.ModuleType(f"dxonnx_child{inner}")
        package.__path__ = [str(here.parents[1].joinpath(*inner.split(".")))]
    importlib.import_module(f"dxonnx_child.{sys.argv[1]}").main(*sys.argv[2:])
