"""Printing. Results go to standard output; progress, notes and errors go to standard error."""

import errno
import io
import json
import sys
from collections.abc import Sequence
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dxonnx.core.words import percent, printable

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


class _Pipe(io.FileIO):
    """Drops what its reader no longer wants, so that the command ends with its own status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows gives the second
                raise
            return len(data)


def prepare_streams() -> None:
    """Neither a character that the console lacks nor a closed pipe may stop a command."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if not isinstance(stream, io.TextIOWrapper):
            continue
        stream.reconfigure(errors="replace")
        if stream is getattr(sys, f"__{name}__") and not stream.isatty():
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            wrapper = io.TextIOWrapper(pipe, stream.encoding, "replace", line_buffering=True)
            setattr(sys, name, wrapper)


def text(value: object, style: str = "") -> Text:
    """Anyone's text, which can neither be markup nor steer the terminal."""
    return Text(printable(str(value)), style)


def say(line: object, style: str = "", console: Console = out) -> None:
    """One line, left for the terminal to wrap so that paths and commands can be copied."""
    console.print(text(line, style), soft_wrap=True)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def table(*headings: str, left: int = 1) -> Table:
    """The first `left` columns hold words, and the others numbers."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for at, heading in enumerate(headings):
        made.add_column(text(heading), justify="left" if at < left else "right", overflow="fold")
    return made


def share(part: int, whole: int) -> str:
    return percent(part / whole) if whole else "–"


def fail_gate(reasons: Sequence[str]) -> None:
    """Give the reasons why a gate failed, and exit with 1. With none, do nothing."""
    for reason in reasons:
        say(f"Failed: {reason}", "red", err)
    if reasons:
        raise typer.Exit(1)
