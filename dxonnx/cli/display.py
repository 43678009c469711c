"""Progress: a live display on a terminal, and a plain line now and then anywhere else."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import RenderableType
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table

from dxonnx.cli.terminal import err, say, text
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.words import counted

_PLAIN_SECONDS = 5
_BAR_WIDTH = 16


@contextmanager
def display(time_limit: float | None = None) -> Iterator[Listener]:
    view = _View(time_limit)

    def note(line: str) -> None:
        say(f"note: {line}", "yellow", err)

    if not err.is_terminal or err.is_dumb_terminal:
        with _logged_as(note):
            yield Listener(view.print_now_and_then, note)
        return
    from rich.live import Live

    live = Live(view, console=err, transient=True, refresh_per_second=8, redirect_stdout=False)
    with live, _logged_as(note):
        yield Listener(view.update, note)


@contextmanager
def _logged_as(note: Callable[[str], None]) -> Iterator[None]:
    """Shows the package's warnings, such as which model keeps a job waiting."""

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            note(record.getMessage())

    log, handler = logging.getLogger("dxonnx"), Notes(logging.WARNING)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


class _View:
    def __init__(self, time_limit: float | None) -> None:
        self._time_limit = time_limit
        self._spinner = Spinner("dots")
        self._now = self._first = Progress("Starting")  # `_first` began the present phase
        self._began = self._updated = self._printed = time.monotonic()

    def update(self, progress: Progress) -> None:
        self._updated = time.monotonic()
        if progress.phase != self._now.phase:
            self._first, self._began = progress, self._updated
        self._now = progress

    def print_now_and_then(self, progress: Progress) -> None:
        self.update(progress)
        if progress is self._first or self._updated - self._printed >= _PLAIN_SECONDS:
            self._printed = self._updated
            shares = [f"{name} {share:.1%}" for name, share in progress.coverage.items()]
            parts = [
                self._status(),
                *([f"coverage {', '.join(shares)}"] if any(progress.coverage.values()) else []),
            ]
            colon = ": " if progress.total else ""
            say(f"{progress.phase}{colon}{'; '.join(parts)}", console=err)

    def __rich__(self) -> RenderableType:
        now = self._now
        if not now.total:
            self._spinner.update(text=text(now.phase))
            return self._spinner
        grid = Table.grid(padding=(0, 1))
        grid.add_column(no_wrap=True, max_width=16)
        grid.add_row(
            text(now.phase, "bold"),
            ProgressBar(now.total, now.done, _BAR_WIDTH),
            text(self._status()),
        )
        for name, share in now.coverage.items():
            bar = ProgressBar(1, share, _BAR_WIDTH, complete_style="cyan", finished_style="cyan")
            grid.add_row(text(f"  {name}"), bar, text(f"{share:.1%} covered"))
        return grid

    def _status(self) -> str:
        now = self._now
        if not now.total:
            return ""
        parts = [f"{int(now.done):,}/{now.total:,}"]
        if now.total < 100:  # one of so few can take minutes
            parts[0] += f" ({int(100 * now.done / now.total)}%)"
        if now.findings is not None:
            parts.append(counted(now.findings, "finding"))
        if (gained := now.done - self._first.done) > 0:
            whole = (self._updated - self._began) * (now.total - self._first.done) / gained
            if self._time_limit and now.findings is not None:
                whole = min(whole, self._time_limit)
            left = max(0, whole - (time.monotonic() - self._began))
            parts.append(f"{timedelta(seconds=round(left))} left")
        return ", ".join(parts)
