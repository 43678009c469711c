"""reproduce.py, run as a vendor would: with nothing of dxonnx, torch or onnx to import."""

import subprocess
import sys

SAME = "as recorded (the audited file)"

_LAUNCHER = """
import runpy, sys
absent = ["dxonnx", "genes", "torch", "onnx", "onnx_ir", "scipy", "pydantic"]
sys.modules.update(dict.fromkeys(absent))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def reproduce(run, *arguments, cwd=None):
    command = [sys.executable, "-c", _LAUNCHER, run / "reproduce.py", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=cwd or run)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stdout + done.stderr
