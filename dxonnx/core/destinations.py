"""Check where a command will write before it starts, and let its result appear there whole."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dxonnx.core.errors import ConfigError

_JUNIT = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<testsuites?\b")
_OPENING_BYTES = 512  # of a file, which hold its XML declaration and the name of its root


def check_writable(path: Path, *, is_folder: bool = False) -> None:
    """Whether `path` can be made, with the folders that lead to it. It leaves nothing behind.

    Only trying tells: permission bits say nothing of a read-only disk or a name that is too long.
    """
    whole = path.absolute()
    places = [whole, *whole.parents] if is_folder else whole.parents
    home = next((each for each in places if os.path.lexists(each)), whole)
    names = [name for name in whole.relative_to(home).parts if name != os.pardir]
    with writing_to(path):
        if not home.is_dir():
            raise ConfigError(f"{path}: cannot be written: {home} is not a folder")
        with tempfile.TemporaryDirectory(".partial", ".", home) as scratch:
            Path(scratch, *names).mkdir(parents=True, exist_ok=True)


def check_new_file(path: Path, flag: str = "--out") -> None:
    """For a result that never takes the place of anything."""
    if os.path.lexists(path):
        raise ConfigError(f"{path}: already exists; choose another {flag}")
    check_writable(path)


def weights_path(model: Path) -> Path:
    """Where a model that we write keeps the weights that are not inside it."""
    return model.with_name(f"{model.name}.data")


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A place for it under its own name, in a passing folder on its disk. Files that go with it
    belong beside it there."""
    home = next(each for each in path.absolute().parents if each.is_dir())
    with (
        writing_to(path),
        tempfile.TemporaryDirectory(".partial", ".", home, ignore_cleanup_errors=True) as scratch,
    ):
        yield Path(scratch, path.name)


def publish(draft: Path, path: Path, flag: str = "--out", *, force: bool = False) -> list[Path]:
    """Moves a draft into place, after the files beside it, so that it is never without them."""
    names = [draft.name, *sorted(each.name for each in draft.parent.iterdir() if each != draft)]
    if not force:
        for name in names:
            check_new_file(path.with_name(name), flag)
    path.parent.mkdir(parents=True, exist_ok=True)
    for name in reversed(names):
        draft.with_name(name).replace(path.with_name(name))
    return [path.with_name(name) for name in names]


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A draft that is published if the block ends without an error."""
    with draft_of(path) as draft:
        yield draft
        publish(draft, path)


def check_junit(path: Path, out: Path) -> None:
    """A JUnit file replaces only an earlier one, and so never an input, however that is named."""
    check_writable(path)
    whole, folder = Path(os.path.realpath(path)), Path(os.path.realpath(out))
    with writing_to(path):
        if path.exists() and not path.is_file():
            cause = "not an ordinary file"
        elif path.exists() and path.stat().st_size and not _is_junit(path):
            cause = "already exists, and is not a JUnit file"
        elif folder.is_relative_to(whole):
            cause = "--out needs it as a folder"
        elif whole.is_relative_to(folder) and path.suffix != ".xml":
            cause = "in the run folder, only names that end in .xml are free"
        else:
            return
    raise ConfigError(f"{path}: {cause}; choose another --junit")


def discard_junit(path: Path) -> None:
    """Remove an earlier build's result, and nothing else."""
    if _is_junit(path):
        path.unlink()


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turns the system's refusal into a message that names `path`."""
    try:
        yield
    except OSError as error:
        raise ConfigError(f"{path}: cannot be written: {error.strerror or error}") from None


def _is_junit(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _JUNIT.match(file.read(_OPENING_BYTES)) is not None
