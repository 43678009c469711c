"""`python launch.py FOLDER` does the job in FOLDER, without importing dxonnx."""

import importlib
import sys
import types
from pathlib import Path

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    # A package of another name, off the path: no file here can then shadow one of the user's.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    package = sys.modules["dxonnx_workers"] = types.ModuleType("dxonnx_workers")
    package.__path__ = [str(here)]
    importlib.import_module("dxonnx_workers.job").main(Path(sys.argv[1]))
