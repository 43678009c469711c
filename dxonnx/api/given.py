"""Save what a call was given in memory, and take it away again if the call is refused."""

import filecmp
import json
import os
import secrets
import tempfile
from contextlib import ExitStack, suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Self

from dxonnx.api.memory import Content, Kind
from dxonnx.backends.source.held import hold
from dxonnx.bindings.sources.child import closing_children
from dxonnx.core.errors import ConfigError, DxonnxError
from dxonnx.store.reader import GIVEN, MANIFEST
from dxonnx.store.writer import writing


def as_path(value: Any, argument: str, other: str = "") -> Path:
    """`other` says what else the argument could have been."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        wanted = f"a path, {other}" if other else "a path"
        raise ConfigError(f"{argument} must be {wanted}, not {type(value).__name__}")
    if "\0" in text:
        raise ConfigError(f"{argument} must be a path, not {text!r:.80}")
    return Path(text)


class Given:
    """The files go into `out`, which then stands alone, or else they last as long as the call."""

    def __init__(self, out: Path | None = None) -> None:
        self._out = out
        self._arguments: dict[Path, str] = {}  # what each file stands for
        self._made: list[Path] = []  # files and folders, the outermost first
        self._scratch = ExitStack()

    def __enter__(self) -> Self:
        self._scratch.enter_context(closing_children())
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._scratch.close()
        if error is None:
            return
        self._take_away()
        if isinstance(error, DxonnxError):
            message = str(error)
            for path, argument in self._arguments.items():
                if not os.path.lexists(path):
                    message = message.replace(str(path.absolute()), argument)
                    message = message.replace(str(path), argument)
            error.args = (message,)

    def path(self, value: Any, kind: Kind, argument: str, stem: str) -> Path:
        """`value` if it is a path, or else that of a file that holds it."""
        for saver in () if isinstance(value, str | os.PathLike) else kind.savers:
            try:
                content = saver(value)
            except ValueError as cause:
                raise ConfigError(f"{argument}: {cause}") from None
            if content is not None:
                path = self._save(content, stem)
                self._arguments[path] = argument
                if content.held is not None:
                    hold(path, content.held)
                return path
        return as_path(value, argument, kind.wanted)

    def _save(self, content: Content, stem: str) -> Path:
        """Nothing is overwritten. A resumed run finds the same content there, and uses that."""
        with writing(self._out or Path(tempfile.gettempdir())):
            if self._out is None:
                scratch = tempfile.TemporaryDirectory(prefix="dxonnx-", ignore_cleanup_errors=True)
                self._out = Path(self._scratch.enter_context(scratch))
            folder = self._folder(self._out / GIVEN)
            partial = folder / f".{secrets.token_hex(4)}.partial"
            try:
                with partial.open("xb") as file:
                    content.write(file)
                    file.flush()
                    os.fsync(file.fileno())
                return self._place(partial, stem + content.suffix)
            finally:
                partial.unlink(missing_ok=True)

    def _place(self, partial: Path, name: str) -> Path:
        for number in count(1):  # a model is named after its file, so the folder takes the number
            path = (partial.parent / str(number) if number > 1 else partial.parent) / name
            if not os.path.lexists(path):
                self._folder(path.parent)
                self._made.append(path)
                partial.rename(path)
            elif not filecmp.cmp(partial, path, shallow=False):
                continue
            break
        return path

    def _folder(self, path: Path) -> Path:
        if path.is_symlink():
            raise ConfigError(f"{path}: is a link; not writing through it")
        missing = list(takewhile(lambda each: not each.exists(), (path, *path.parents)))
        self._made += reversed(missing)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def _take_away(self) -> None:
        """A run that has begun keeps its files, so that it can be verified and resumed."""
        recorded = b""
        with suppress(OSError):
            recorded = (self._out / MANIFEST).read_bytes() if self._out else b""
        for path in reversed(self._made):
            with suppress(OSError):  # a folder that holds anything else stays
                if path.is_dir():
                    path.rmdir()
                elif (
                    os.fsencode(json.dumps(str(path.absolute()), ensure_ascii=False))
                    not in recorded
                ):
                    path.unlink()
