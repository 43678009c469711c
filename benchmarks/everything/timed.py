"""Runs a command or a call, and writes the CPU seconds of its runtime calls to `runtime.txt`.

    python timed.py terminal WORD...
    python timed.py api CALL

The stack is sampled, so that nothing is imported or wrapped for the sake of measuring it.
"""

import runpy
import signal
import sys
import time
from pathlib import Path
from types import FrameType

_RUNTIMES = {"onnxruntime", "torch", "ai_edge_litert", "openvino", "keras"}
_INTERVAL = 0.005

last, in_runtimes = time.process_time(), 0.0


def sample(_: int, frame: FrameType | None) -> None:
    global last, in_runtimes
    now, packages = time.process_time(), set()
    while frame:
        packages.add(frame.f_globals.get("__name__", "").partition(".")[0])
        frame = frame.f_back
    if packages & _RUNTIMES and not packages & {"importlib", "_frozen_importlib"}:
        in_runtimes += now - last
    last = now


if __name__ == "__main__":
    del sys.path[0]  # this folder
    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, _INTERVAL, _INTERVAL)
    try:
        if sys.argv.pop(1) == "terminal":
            runpy.run_module("dxonnx", run_name="__main__")
        else:
            exec(f"import dxonnx; dxonnx.{sys.argv[1]}")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        Path("runtime.txt").write_text(str(in_runtimes))
