"""Tries a graph in a child process, where a crash of onnxruntime costs nothing.

The child runs this file as a script, and imports none of the package so that it starts quickly.
"""

import contextlib
import mmap
import pickle
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime as ort


def survives(graph: bytes, files: Mapping[str, str], level: int, feeds: Mapping[str, Any]) -> bool:
    """Whether a process lives through opening and running a graph. An exception is no crash."""
    job = pickle.dumps((graph, files, level, feeds))
    command = [sys.executable, "-P", __file__]
    try:
        return subprocess.run(command, input=job, capture_output=True, check=False).returncode == 0
    except OSError:
        return False


def _rehearse(graph: bytes, files: Mapping[str, str], level: int, feeds: Mapping[str, Any]) -> None:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel(level)
    options.intra_op_num_threads = 1
    mapped = []
    for real in files.values():
        with Path(real).open("rb") as file:
            mapped.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    if mapped:
        sizes = [len(each) for each in mapped]
        options.add_external_initializers_from_files_in_memory(list(files), mapped, sizes)
    with contextlib.suppress(Exception):  # the parent meets the same error, and reports it
        ort.InferenceSession(graph, options, ["CPUExecutionProvider"]).run(None, feeds)


if __name__ == "__main__":
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _rehearse(*pickle.load(sys.stdin.buffer))
