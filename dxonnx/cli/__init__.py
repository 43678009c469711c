"""The command line. Each command imports its job when it runs, so that `--help` is quick."""

import functools
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

from dxonnx.cli.help import Command, Group
from dxonnx.cli.process import tune_process
from dxonnx.cli.terminal import err, prepare_streams, say
from dxonnx.cli.trust import with_trust
from dxonnx.core.errors import DxonnxError
from dxonnx.core.registry import Registry
from dxonnx.core.version import __version__

_BAD_INPUT, _INTERRUPTED = 2, 130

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


def main() -> None:
    tune_process()
    prepare_streams()
    app(prog_name="dxonnx")
