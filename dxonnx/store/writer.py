"""Write a run folder so that it is readable whenever the process dies."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, Self

from dxonnx.core.destinations import check_writable
from dxonnx.core.errors import RunFolderError
from dxonnx.core.records.findings import (
    CoverageInput,
    Finding,
    Natural,
    NonFinite,
    Record,
    Result,
    Skipped,
    rank,
)
from dxonnx.store.manifest import Manifest
from dxonnx.store.reader import ANSWERS, GIVEN, MANIFEST, RunFolder

_LOCK = ".lock"
_PARTIAL = ".partial"
LOGS = (Finding, Natural, NonFinite, CoverageInput, Skipped)
_INPUT_FOLDERS = ("findings", "seeds", "nonfinite", "coverage", ANSWERS)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunFolderError(
            f"{path}: cannot write: {error.strerror}. What was stored before is intact"
        ) from None


def write_whole(path: Path, parts: Iterable[bytes]) -> None:
    """Replace a file in one step, without following a link that stands in its place."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{_PARTIAL}")
    with writing(path):
        try:
            with partial.open("xb") as file:
                file.writelines(parts)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def check_unused(path: Path) -> None:
    """A run never overwrites anything. What it is given in memory is saved before it starts."""
    with writing(path):
        taken = path.exists() and (
            not path.is_dir()
            or any(
                entry.name not in (_LOCK, GIVEN) and entry.suffix != _PARTIAL
                for entry in path.iterdir()
            )
        )
    if taken:
        hint = ", or go on with it: dxonnx run --resume" if (path / MANIFEST).exists() else ""
        raise RunFolderError(f"{path}: already exists; choose another --out{hint}")
    check_writable(path, is_folder=True)


@contextmanager
def new_store(path: Path) -> Iterator["Store"]:
    """For a command that never resumes. Another may have taken the folder since it was checked."""
    with Store(path) as store:
        check_unused(path)  # again, now that the lock is ours
        yield store


def files_of(record: Record) -> list[str]:
    """The files that a record names."""
    keys = "file", "seed_file", "answers_file"
    parts = record, getattr(record, "strongest", None)
    names = (getattr(part, key, None) for part in parts for key in keys)
    return list(dict.fromkeys(filter(None, names)))


class Store:
    """The only writer of one run folder, for as long as it is open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._logs: dict[str, BinaryIO] = {}
        self._open = ExitStack()

    def __enter__(self) -> Self:
        from filelock import FileLock, Timeout  # which `report` and `verify` do without

        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            for name in (_LOCK, *_INPUT_FOLDERS, *(kind.log for kind in LOGS)):
                if (self.path / name).is_symlink():
                    raise RunFolderError(f"{self.path / name}: is a link; not writing through it")
            try:
                self._open.enter_context(FileLock(self.path / _LOCK, timeout=0))
            except Timeout:
                raise RunFolderError(f"{self.path}: another run is writing to it") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._close_logs()
        self._open.close()

    def add(self, result: Result) -> None:
        """The files go first, so that a record never names a file that is not whole."""
        for name, content in result.files.items():
            with writing(self.path / name):
                self._write_input(self.path / name, content)
        line = _line(result.record)
        with writing(self.path / result.record.log):
            log = self._log(result.record.log)
            end = log.tell()
            try:
                while line:
                    line = line[log.write(line) :]
            except OSError:
                log.truncate(end)
                raise

    def save_manifest(self, manifest: Manifest) -> None:
        write_whole(self.path / MANIFEST, [manifest.model_dump_json(indent=1).encode(), b"\n"])

    def save_file(self, name: str, content: bytes) -> None:
        """A file that the manifest names, rather than a record."""
        path = self.path / name
        with writing(path):
            path.parent.mkdir(exist_ok=True)
        write_whole(path, [content])

    def sync(self) -> None:
        with writing(self.path):
            self._log(Finding.log)  # a run with no findings has the file too
            for log in self._logs.values():
                os.fsync(log.fileno())

    def clear(self) -> None:
        """Drop every record and its files, without reading any."""
        self._close_logs()
        for kind in LOGS:
            if (self.path / kind.log).exists():
                write_whole(self.path / kind.log, [])
        self.keep_only(lambda _: False)

    def keep_only(self, wanted: Callable[[Record], bool]) -> None:
        """Drop the other records and their files, so that the work behind them can be redone."""
        self._close_logs()
        folder = RunFolder(self.path)
        named: set[str] = set()
        for kind in LOGS:
            if (self.path / kind.log).exists():
                write_whole(self.path / kind.log, _lines_of(folder, kind, wanted))
                for record in folder.records(kind):
                    named.update(files_of(record))
        with writing(self.path):
            for name in _INPUT_FOLDERS:
                for file in (self.path / name).glob("[0-9]*"):
                    if f"{name}/{file.name}" not in named:
                        file.unlink()
            for file in self.path.glob(f".*{_PARTIAL}"):
                file.unlink()

    def sort_findings(self, units: Mapping[str | None, float]) -> None:
        """Put the findings in order of rank, holding only their places in memory.

        `units` has the unit of each head's oracle.
        """
        self._close_logs()
        path = self.path / Finding.log
        with writing(path), ExitStack() as stack:
            log = stack.enter_context(path.open("rb"))
            places, start = [], 0
            for line in log:
                finding = Finding.model_validate_json(line)
                places.append((rank(finding, units[finding.head]), start))
                start += len(line)

            def lines() -> Iterator[bytes]:
                for _, place in sorted(places):
                    log.seek(place)
                    yield log.readline()
                stack.close()  # Windows cannot replace an open file

            write_whole(path, lines())

    def _write_input(self, path: Path, content: bytes) -> None:
        try:
            file = path.open("xb")
        except FileExistsError:  # a seed that an earlier finding brought along
            return
        except FileNotFoundError:
            path.parent.mkdir()
            file = path.open("xb")
        try:
            with file:
                file.write(content)
        except BaseException:
            path.unlink()
            raise

    def _log(self, name: str) -> BinaryIO:
        if name not in self._logs:
            self._logs[name] = (self.path / name).open("ab", buffering=0)
        return self._logs[name]

    def _close_logs(self) -> None:
        while self._logs:
            self._logs.popitem()[1].close()


def _lines_of(
    folder: RunFolder, kind: type[Record], wanted: Callable[[Record], bool]
) -> Iterator[bytes]:
    """As they were written, with any field that this release does not know."""
    with folder.locate(kind.log).open("rb") as log:
        for record, line in zip(folder.records(kind), filter(bytes.strip, log), strict=False):
            if wanted(record):
                yield line.rstrip() + b"\n"


def _line(record: Record) -> bytes:
    return record.model_dump_json().encode() + b"\n"
