"""A model that runs in another interpreter, as one long-lived child process."""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from ...portable.guards import Refusal, Untrusted
from . import launch, wire
from .base import About, Declared, Loaded

SERVER = "dxonnx.bindings.serve"  # the module that a child runs

# Without a `timeout`, a child hangs once a call takes this long, and so many times the slowest
# call before it. Loading gets longer, since it imports a framework and may fetch weights.
_CALL_SECONDS, _SLOWER, _LOADING_SECONDS = 60.0, 20, 300.0
_GLANCE_SECONDS = 0.2  # between the watchdog's looks at the clock
_LAST_BYTES = 2000  # of what a child printed, among which its last line is

_closers: ContextVar[contextlib.ExitStack | None] = ContextVar("closers", default=None)


class Lost(Refusal):
    """The child died or hung. The next call starts another."""


class CallError(Exception):
    """The model failed on its input. The message is the framework's cause."""


def find_python(python: str | None) -> str:
    """The interpreter that a path, a command or an environment's folder names."""
    if python is None:
        return sys.executable
    for candidate in (python, f"{python}/bin/python", f"{python}/Scripts/python.exe"):
        if found := shutil.which(candidate):
            # Not resolved: a virtual environment's python is a link to one outside it.
            return str(Path(found).absolute())
    raise Refusal("no such Python interpreter or environment", python)


def command(python: str, module: str, *arguments: str) -> list[str]:
    """What calls `main` in one of our modules, under an interpreter that may lack dxonnx."""
    return [python, launch.__file__, module.partition(".")[2], *arguments]


def environment() -> dict[str, str]:
    return {
        **os.environ,
        "CUDA_VISIBLE_DEVICES": "",  # a GPU's rounding would blur a comparison
        "ORT_DISABLE_TELEMETRY": "1",
        "OPENVINO_TELEMETRY_OPTOUT": "1",
    }


@contextlib.contextmanager
def closing_children() -> Iterator[None]:
    """Ends those that were started meanwhile, which may be long before their models are freed."""
    with contextlib.ExitStack() as stack:
        stack.callback(_closers.reset, _closers.set(stack))
        yield


class Child(Loaded):
    no_gradient_reason = "it runs in another process"

    def __init__(self, python: str, request: Mapping[str, Any], timeout: float | None) -> None:
        """`request` has the arguments with which `serve` loads the model."""
        self._python, self._request, self._timeout = python, dict(request), timeout
        self._slowest, self._lock = 0.0, threading.Lock()
        self._process: _Process | None = None
        self._start()

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        return self._call("run", feeds)

    def layers(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        return self._call("layers", feeds)

    def steps(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        return self._call("steps", feeds)

    def _start(self) -> _Process:
        process = _Process(self._python)
        close = weakref.finalize(self, process.close)
        if stack := _closers.get():
            stack.callback(close)
        seconds = max(self._timeout or 0, _LOADING_SECONDS)
        status, content = process.ask(self._request, seconds, "loading it")
        if status != "done":
            process.close()
            raise (Untrusted if status == "untrusted" else Refusal)(*content)
        content["inputs"] = [Declared(**each) for each in content["inputs"]]
        self.about, self._process = About(**content), process
        return process

    def _call(self, method: str, feeds: Mapping[str, Any]) -> dict[str, Any]:
        with self._lock:
            process = self._process if self._process and self._process.is_open else self._start()
            seconds = self._timeout or max(_CALL_SECONDS, _SLOWER * self._slowest)
            began = time.monotonic()
            status, content = process.ask((method, wire.packed(feeds)), seconds, "running it")
            self._slowest = max(self._slowest, time.monotonic() - began)
        if status != "done":
            raise CallError(content)
        return wire.unpacked(content)


class _Process:
    def __init__(self, python: str) -> None:
        self._python, self._log = python, tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._child: Any = subprocess.Popen(
                command(python, SERVER),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=environment(),
                start_new_session=True,  # so that whatever it starts can be ended with it
            )
        except OSError as error:
            self._log.close()
            raise Refusal(f"cannot be started: {error.strerror}", python) from None
        self._owner, self._deadline, self._has_hung = os.getpid(), float("inf"), False
        self._is_greeted, self._closed = False, threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def is_open(self) -> bool:
        return not self._closed.is_set()

    def ask(self, message: Any, seconds: float, doing: str) -> Any:
        self._deadline = time.monotonic() + seconds
        try:
            wire.send(self._child.stdin, message)
            while not self._is_greeted:  # a wrapper script or a site hook may print first
                if not (line := self._child.stdout.readline()):
                    raise EOFError
                self._is_greeted = line.endswith(wire.GREETING)
            return wire.receive(self._child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            cause = self._cause(seconds, doing)
            self.close()
            raise Lost(f"its process under {self._python} {cause}") from None
        except BaseException:  # after Ctrl-C, its reply would be taken for that to the next call
            self.close()
            raise
        finally:
            self._deadline = float("inf")

    def _cause(self, seconds: float, doing: str) -> str:
        if self._has_hung:
            return (
                f"gave no answer in {seconds:g} s while {doing}, and was stopped. If it is only "
                "slow, give its [[models]] entry a longer `timeout`, in seconds."
            )
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(5 * _GLANCE_SECONDS)
        status = self._child.returncode or 0
        how = f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"status {status}"
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LAST_BYTES, 0))
        last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
        return f"ended while {doing} ({how})." + (f" It last printed: {last}" if last else "")

    def _watch(self) -> None:
        while not self._closed.wait(_GLANCE_SECONDS):
            if time.monotonic() > self._deadline:
                self._has_hung = True
                self._kill()
                return

    def _kill(self) -> None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self._child.kill()
            else:
                os.killpg(self._child.pid, signal.SIGKILL)

    def close(self) -> None:
        if not self.is_open or os.getpid() != self._owner:  # a fork must leave it to its parent
            return
        self._closed.set()
        self._kill()
        self._child.wait()
        for stream in (self._child.stdin, self._child.stdout, self._log):
            with contextlib.suppress(OSError):
                stream.close()
