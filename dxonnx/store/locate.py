"""Find a run's model files again, on this machine or another, and any that replace them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from dxonnx.backends.base import Backend
from dxonnx.backends.registry import open_model, reads
from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ModelError
from dxonnx.store.manifest import ModelEntry
from dxonnx.store.reader import RunFolder


class DamagedModelError(ModelError):
    """The file in a model's place loaded when the run was made, and no longer does."""


@dataclass(frozen=True)
class Located:
    entry: ModelEntry
    file: Backend
    named: bool  # by the user, rather than found by its recorded place

    @property
    def original(self) -> bool:
        return self.file.fingerprint == self.entry.sha256


def locate_models(folder: RunFolder, given: Sequence[str] = ()) -> list[Located]:
    """One file per model of the run. Each of `given` is a file, `NAME=FILE`, or a folder."""
    entries = folder.manifest.models
    folders = [Path(text) for text in given if Path(text).is_dir()]
    texts = [text for text in given if not Path(text).is_dir()]
    named: dict[int, Backend] = {}
    for position, text in enumerate(texts):
        at, file = _assign(text, entries, named, position if len(texts) == len(entries) else None)
        named[at] = file
    return [
        Located(entry, named.get(at) or _find(folder, entry, folders), at in named)
        for at, entry in enumerate(entries)
    ]


def _file_name(entry: ModelEntry) -> str:
    return PureWindowsPath(entry.path).name  # splits at either kind of slash


def _assign(
    text: str, entries: Sequence[ModelEntry], taken: dict[int, Backend], position: int | None
) -> tuple[int, Backend]:
    """The model that a file stands for: by name, content, file name, or place in a full list."""
    free = [at for at in range(len(entries)) if at not in taken]
    for at in free:
        if text.startswith(f"{entries[at].name}="):
            path = Path(text.removeprefix(f"{entries[at].name}=")).expanduser()
            return at, _open_as(entries[at], path)
    if "=" not in text or Path(text).exists():
        file = open_model(Path(text))
        for matches in (
            [at for at in free if entries[at].sha256 == file.fingerprint],
            [at for at in free if _file_name(entries[at]) == file.path.name],
            [at for at in free if at == position],
        ):
            if matches:
                at = position if position in matches else matches[0]
                is_same = entries[at].runtime == file.runtime
                return at, file if is_same else _open_as(entries[at], file.path)
    names = ", ".join(entries[at].name for at in free) or "no other"
    raise ModelError(f"{text}: say which model it replaces, as NAME=FILE; the run has {names}")


def _files(paths: Iterable[Path]) -> list[Path]:
    found = []
    for path in paths:
        with suppress(OSError, ValueError):
            found += [path] if path.is_file() else []
    return found


def _open_as(entry: ModelEntry, path: Path) -> Backend:
    """In the runtime that the run's model had, unless the file is of a kind that it cannot read."""
    runtime = entry.runtime if reads(entry.runtime, path) else None
    return open_model(ModelConfig(path=path).model_copy(update={"runtime": runtime}))


def _open(entry: ModelEntry, path: Path) -> Backend:
    try:
        return _open_as(entry, path)
    except ModelError as error:
        raise DamagedModelError(f"A model has changed since the run: {error}") from None


def _by_name(folder: RunFolder, entry: ModelEntry, folders: Iterable[Path]) -> Backend | None:
    """The original if one of these folders has it, or else the first file of its name."""
    paths = _files(each / _file_name(entry) for each in folders)
    hashes = {each.sha256 for each in folder.manifest.models}
    for path in list(paths):
        with suppress(ModelError):
            if (file := _open_as(entry, path)).fingerprint == entry.sha256:
                return file
            if file.fingerprint in hashes:  # another of the run's models, whose file is named alike
                paths.remove(path)
    return _open(entry, paths[0]) if paths else None


def _in_place(folder: RunFolder, entry: ModelEntry) -> Backend | None:
    """The file where the run had it, by its whole path or as seen from the run folder. Those are
    two files once the folder is copied, and neither may hide that the other has changed."""
    places = [folder.place_of(Path(entry.path))]
    places += [folder.path / entry.relative_path] if entry.relative_path else []
    paths = _files(places)
    if paths[1:] and paths[0].samefile(paths[1]):
        paths.pop()
    files = (_open(entry, path) for path in paths)
    return max(files, key=lambda file: file.fingerprint != entry.sha256, default=None)


def _find(folder: RunFolder, entry: ModelEntry, folders: Sequence[Path]) -> Backend:
    """The first kind of place that has a file decides, so no copy elsewhere hides a change."""
    nearby = folder.path / "models", folder.path, folder.path / "..", Path(), Path("models")
    if file := (
        _by_name(folder, entry, folders)
        or _in_place(folder, entry)
        or _by_name(folder, entry, nearby)
    ):
        return file
    raise ModelError(
        f"{entry.path}: this model of the run is not there; give its file, or the folder that "
        f"holds it, after the run folder, or put it in {folder.path / 'models'}"
    )
