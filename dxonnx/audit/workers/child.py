"""A process that runs calls one after another, and never outlives its parent.

It is a loky pool of one. loky starts a fresh interpreter that does not run the caller's script
again, and with a pool to each process, one that dies takes no other with it.

This module is the first that the process imports, so it imports nothing slow.
"""

import itertools
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe, resource_tracker
from typing import Any, TypeVar

import loky

T = TypeVar("T")

POLL_SECONDS = 0.25
SILENT_SECONDS = 5  # a process that says nothing for so long is stopped, or is starting again

# Or loky replaces a process whose memory grows, as that of any loaded model does.
_KEEP_ALIVE = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
# loky's own helper processes take their settings from the parent's environment.
_WHILE_STARTING = {
    "PYTHONSAFEPATH": "1",  # a vendor's files may lie in the working folder
    "PYTHONWARNINGS": "ignore:resource_tracker",  # it tidies up after a killed parent, and says so
}
_STARTING = threading.Lock()


class Child:
    """The parent's side. Once the process has died, calls fail with `BrokenExecutor`.

    Results come through a pipe of our own, since a pool waits for ever for the rest of a result
    whose sender was killed while it wrote.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.status: Any = None  # what it last passed to `report`
        self._heard = time.monotonic()
        self._numbers = itertools.count()
        self._calls: dict[int, Future[Any]] = {}
        self._pipe, theirs = Pipe()
        self._reader = threading.Thread(target=self._read, daemon=True)
        with ExitStack() as undo:
            with theirs, _starting():
                self._pool = loky.ProcessPoolExecutor(
                    1, initializer=_begin, initargs=(theirs,), env={**_KEEP_ALIVE, **environment}
                )
                self._reader.start()
                undo.callback(self.close)  # Ctrl-C is held back until this block ends
                self._pool.submit(int)  # the first call starts the process
            undo.pop_all()

    @property
    def silent(self) -> bool:
        return time.monotonic() - self._heard > SILENT_SECONDS

    def call(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        number = next(self._numbers)
        result = self._calls[number] = Future()

        def pass_on_failure(call: Future[None]) -> None:
            if not call.cancelled() and (error := call.exception()):
                with suppress(InvalidStateError):  # it died just after it answered
                    result.set_exception(error)

        try:
            self._pool.submit(_answer, number, function, arguments).add_done_callback(
                pass_on_failure
            )
        except loky.BrokenProcessPool as error:
            result.set_exception(error)
        return result

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)
        self._reader.join(SILENT_SECONDS)
        self._pipe.close()

    def _read(self) -> None:
        try:
            while True:
                number, value = self._pipe.recv()
                self._heard = time.monotonic()
                if number is None:
                    self.status = value
                else:
                    with suppress(InvalidStateError):
                        self._calls.pop(number).set_result(value)
        except (EOFError, OSError):
            pass  # the process has ended, and the pool fails its calls
        except Exception as error:  # such as no memory for a result
            for call in list(self._calls.values()):
                with suppress(InvalidStateError):
                    call.set_exception(error)


def arrived(call: Future[Any]) -> bool:
    """Waits only briefly, since on Windows Ctrl-C does not end a wait."""
    with suppress(TimeoutError):
        call.exception(POLL_SECONDS)
    return call.done()


def failure_of(call: Future[Any]) -> BaseException | None:
    """Waits until the call has ended."""
    while not arrived(call):
        pass
    return call.exception()


def result_of(call: Future[T]) -> T:
    failure_of(call)
    return call.result()


@contextmanager
def _starting() -> Iterator[None]:
    with _STARTING:
        before = {name: os.environ.get(name) for name in _WHILE_STARTING}
        os.environ.update(_WHILE_STARTING)
        try:
            if sys.platform == "win32":
                yield
                return
            # The process inherits the mask, or an early Ctrl-C would make it print a traceback.
            # A tracker that starts lifts the mask, so both are started first.
            resource_tracker.ensure_running()
            loky.backend.get_context().Lock()
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                yield
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        finally:
            for name, value in before.items():
                if value is None:
                    del os.environ[name]
                else:
                    os.environ[name] = value


# The rest runs in the child.

_parent: Any = None
_status: Any = None
_sending = threading.Lock()


def report(status: Any) -> None:
    """Sets what the parent sees as `Child.status`."""
    global _status
    _status = status


def _begin(parent: Any) -> None:
    global _parent
    _parent = parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in 1, 2:  # the parent alone speaks to the user
        os.dup2(nowhere, stream)
    threading.Thread(target=_keep_in_touch, daemon=True).start()


def _keep_in_touch() -> None:
    """The parent never writes, so the pipe stirs only when the parent is gone."""
    with suppress(OSError):
        while not _parent.poll(POLL_SECONDS):
            with _sending:
                _parent.send((None, _status))
    os._exit(1)


def _answer(number: int, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    result = function(*arguments)
    with _sending:
        _parent.send((number, result))
