"""Keeps Ctrl-C working during a call that may never return.

Python handles a signal only between its own instructions, and so not while onnxruntime runs.
"""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import Any

import onnxruntime as ort

_PATIENCE_SECONDS = 3.0
_POLL_SECONDS = 0.1  # on Windows, a signal does not end a wait
_LOG = logging.getLogger("dxonnx")


def may_not_end(graph: bytes) -> bool:
    """Whether it names the Loop operator, as a protobuf or a flatbuffer writes a string."""
    return b"\x04Loop" in graph or b"\x04\0\0\0Loop\0" in graph


def interruptibly(run: Callable[[ort.RunOptions], list[Any]], path: Path) -> list[Any]:
    """Calls `run` on a thread of its own, which has ended by the time this returns or raises."""
    options = ort.RunOptions()
    result: Future[list[Any]] = Future()

    def work() -> None:
        try:
            result.set_result(run(options))
        except Exception as error:
            result.set_exception(error)

    thread = Thread(target=work, daemon=True)
    tell_at = time.monotonic() + _PATIENCE_SECONDS
    try:
        thread.start()
        while not result.done():
            if time.monotonic() >= tell_at:
                tell_at = float("inf")
                _LOG.warning(
                    "Waiting for %r, which has not answered yet. Its graph has a Loop, which may "
                    "never end; Ctrl-C stops it.",
                    str(path),
                )
            thread.join(_POLL_SECONDS)
    finally:
        options.terminate = True
        if thread.ident is not None:
            result.exception()  # an interrupted join can mark a running thread as ended
            thread.join()
    return result.result()
