"""Real child processes that need not import their libraries again.

Imports are most of a short child's time. A test of what a child imports must start a new Python.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

_SERVER = Path(__file__).with_name("fork_server.py")
# It is read before any test changes it.
_ENVIRONMENT = os.environ | {"PYTHONPATH": str(_SERVER.parents[1]), "ORT_DISABLE_TELEMETRY": "1"}


class WarmPython:
    """A Python that runs `imports` when it is first needed, and then forks one child at a time."""

    def __init__(self, imports):
        self._command = [sys.executable, "-P", _SERVER, imports]

    @cached_property
    def _server(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        server = subprocess.Popen(self._command, env=_ENVIRONMENT, **pipes)
        atexit.register(server.communicate)
        return server

    def run(self, *arguments, cwd=".", env=None, input=b"", meanwhile=lambda pid: None):
        """Like `subprocess.run` of `python *arguments`, with its output captured as text."""
        with tempfile.TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
            for stream, content in zip(streams, (input, b"", b""), strict=True):
                stream.write_bytes(content)
            request = {"folder": folder, "cwd": Path(cwd).absolute(), "env": env or {**os.environ}}
            request["arguments"] = list(map(str, arguments))
            print(json.dumps(request, default=str), file=self._server.stdin)
            pid = int(self._server.stdout.readline())
            try:
                meanwhile(pid)
                status = int(self._server.stdout.readline())
            except BaseException:  # such as the test's time limit
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                self._server.stdout.readline()
                raise
            printed = (stream.read_text("utf-8", "replace") for stream in streams[1:])
            return subprocess.CompletedProcess(arguments, status, *printed)

    def serve(self, monkeypatch, module):
        """Take the place of `subprocess.run` in a module of dxonnx that starts Python."""

        def run(command, env=None, input=b"", **_):
            done = self.run(*command[1:], env=env, input=input)
            done.stdout, done.stderr = done.stdout.encode(), done.stderr.encode()
            return done

        stand_in = SimpleNamespace(**vars(subprocess) | {"run": run})
        monkeypatch.setattr(f"{module}.subprocess", stand_in)


WITH_ONNXRUNTIME = WarmPython("import numpy, onnxruntime, PIL.PngImagePlugin")
