"""How loading is refused, and the ban on pickles. Child processes run it, on Python 3.8."""

from __future__ import annotations

import functools
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_LONGEST_CAUSE = 600  # characters; Keras goes on to print a whole model's config
_banned = threading.local()  # `file` is the one that this thread is reading without trust


class Refusal(BaseException):
    """A message for the user. Not an `Exception`, which the frameworks' loaders would swallow."""

    def __init__(self, message: str, file: object = None) -> None:
        super().__init__(message)
        self.file = None if file is None else str(file)

    def about(self, model: object) -> str:
        return f"{self.file or model}: {self}"


class Untrusted(Refusal):
    """The file may be sound, but loading it could run code."""


def untrusted(hazard: str, file: object = None) -> Untrusted:
    advice = "Pass --trust only if you would run its author's code."
    return Untrusted(f"not loaded, because {hazard}. {advice}", file)


def refuse_any(hazards: Iterator[str], trust: bool) -> None:
    if not trust and (hazard := next(hazards, None)):
        raise untrusted(hazard)


@contextmanager
def no_unpickling(file: str, trust: bool) -> Iterator[None]:
    """Stop any pickle from naming a class or function, which is how one runs code.

    The hook is in the interpreter itself, so it holds whichever way a loader reaches pickle.
    """
    if not trust:
        _watch_pickles()
        _banned.file = file
    try:
        yield
    finally:
        _banned.file = None


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _watch_pickles() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "pickle.find_class" and (file := getattr(_banned, "file", None)):
            raise untrusted("it holds pickled Python objects", file)

    sys.addaudithook(hook)  # it can never be taken off, so there is only one


@contextmanager
def step(failure: str, file: str | None = None) -> Iterator[None]:
    """Turn whatever a framework raises into one line that starts with `failure`."""
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise Refusal(f"{failure}: {root_cause(error)}", file) from None


def root_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).strip()
    # Keras wraps the cause in a paragraph for each layer that it passed, or puts it last.
    text = text.rpartition("Exception encountered: ")[2]
    text = re.sub(r"Exception encountered when calling (.*?)\.?\n+", r"in \1: ", text)
    if "Traceback" in text:  # TorchScript and MXNet put the cause after a trace of their own
        text = text.rpartition("\n")[2]
    text = " ".join(text.partition("\n\n")[0].split())
    return f"{type(error).__name__}: {text[:_LONGEST_CAUSE]}"
