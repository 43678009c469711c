"""The command line. Each command imports its job when it runs, so that `--help` is quick."""

import atexit
import ctypes
import functools
import gc
import sys
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

from dxonnx.cli.help import Command, Group
from dxonnx.cli.terminal import err, prepare_streams, say
from dxonnx.cli.trust import with_trust
from dxonnx.core.errors import DxonnxError
from dxonnx.core.registry import Registry
from dxonnx.core.version import __version__

_BAD_INPUT, _INTERRUPTED = 2, 130
_IMPORTED_OBJECTS = 100_000  # about what a command's imports make, and none of it is garbage
_YOUNG_PER_FULL = 100  # collections; a full one walks all of torch's objects, and finds little
# For glibc's `mallopt`: M_TRIM_THRESHOLD, the free bytes that the heap may keep, and
# M_MMAP_THRESHOLD, the largest block that comes from the heap.
_HEAP_BYTES = {-1: 256 * 2**20, -3: 32 * 2**20}

_COMMANDS_BY_JOB = {
    "Get started": ("demo", "inspect", "init", "export"),
    "Check a copy against its original": ("compare", "record", "blame", "mend"),
    "Search for disagreements": ("run", "backdoor", "coverage"),
    "Rule disagreements out": ("prove", "certify"),
    "Work with the findings": ("verify", "report", "share", "retrain", "trace"),
}
_JOBS = {name: job for job, names in _COMMANDS_BY_JOB.items() for name in names}
_MODULES = {"report": "verify", "retrain": "repair", "trace": "repair"}  # the rest have their own


class _Commands(Group):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        places = {name: f"dxonnx.cli.{_MODULES.get(name, name)}:{name}" for name in _JOBS}
        self.commands = Registry(places, _command)


def _command(place: str) -> Any:
    function, alone = resolve_name(place), typer.Typer(add_completion=False)
    register = alone.command(cls=Command, rich_help_panel=_JOBS[function.__name__])
    register(_with_exit_status(with_trust(function)))
    return typer.main.get_command(alone)


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"dxonnx {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Find the inputs on which ONNX models that should agree do not."""


def _with_exit_status(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            from dxonnx.backends.registry import silenced_runtimes

            with silenced_runtimes():
                command(**arguments)
        except (DxonnxError, OSError, MemoryError) as error:
            say(f"error: {_explain(error)}", "red", err)
            raise typer.Exit(_BAD_INPUT) from None
        except KeyboardInterrupt:
            say("Interrupted.", console=err)
            raise typer.Exit(_INTERRUPTED) from None

    return guarded


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)


def _delay_garbage_collection() -> None:
    """It would take a sixth of a short command. It then goes on, since a few objects in
    a cycle can hold large arrays."""
    usual = gc.get_threshold()

    def resume(*_: object) -> None:
        gc.callbacks.remove(resume)
        gc.set_threshold(*usual[:2], _YOUNG_PER_FULL)
        if not gc.get_freeze_count():  # or Python is ending, and they must stay frozen
            gc.freeze()
            gc.unfreeze()  # together they move everything to the oldest generation, unexamined

    gc.callbacks.append(resume)
    gc.set_threshold(_IMPORTED_OBJECTS)


def _keep_freed_memory() -> None:
    """glibc would hand each batch's tensors back to the kernel, and fault them in for the next."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, size in _HEAP_BYTES.items():
            mallopt(option, size)


def main() -> None:
    _keep_freed_memory()
    _delay_garbage_collection()
    prepare_streams()
    atexit.register(gc.freeze)  # Python would spend most of a second on torch's objects as it ends
    app(prog_name="dxonnx")
