"""Whether files may run code. Only the user can say so, by `--trust`: no file or folder can."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from dxonnx.core.config.schema import Config, ModelConfig
from dxonnx.core.errors import ConfigError
from dxonnx.portable.identify import names_code

_trusted = ContextVar("trusted", default=False)


class UntrustedError(ConfigError):
    """Nothing need be wrong with the model."""


@contextmanager
def trusting(trust: bool) -> Iterator[None]:
    if not isinstance(trust, bool):  # "no" would count as yes
        raise ConfigError(f"trust must be True or False, not {trust!r:.60}")
    token = _trusted.set(trust)
    try:
        yield
    finally:
        _trusted.reset(token)


def is_trusted() -> bool:
    return _trusted.get()


def check_config_file(config: Config, file: Path | None, are_named: bool) -> Config:
    """A config file in a run folder is as much its author's as the run.json beside it."""
    if file and file.with_name("run.json").exists():
        for entry in config.models:
            check_recorded(entry, file.parent, are_named)
    return config


def check_recorded(entry: ModelConfig, folder: Path, is_named: bool = False) -> None:
    """A run folder may come from anyone, so the code and the interpreter that it names run only
    with trust. `is_named` says that the user has named the model's path too."""
    if entry.python and entry.python != Path(sys.executable):
        program = f"the program {entry.python}"
    elif names_code(entry.path) and not is_named:
        program = f"the code in {entry.path}"
    else:
        return
    if not is_trusted():
        raise UntrustedError(
            f"{folder}: its record asks to run {program}. Pass --trust if you made this run, or "
            "would run its author's code."
        )
