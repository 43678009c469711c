"""Find a run's model files again, on this machine or another, and any that replace them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from dxonnx.backends.base import Backend
from dxonnx.backends.registry import open_model, reads
from dxonnx.core.config import ModelConfig
from dxonnx.core.config.trust import check_recorded
from dxonnx.core.errors import ModelError
from dxonnx.portable.identify import exists, fingerprint, is_saved_model, is_source, weights_of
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
    folders = [Path(text) for text in given if _is_folder(text)]
    texts = [text for text in given if not _is_folder(text)]
    named: dict[int, Backend] = {}
    for position, text in enumerate(texts):
        at, file = _assign(text, folder, named, position if len(texts) == len(entries) else None)
        named[at] = file
    files = [named.get(at) or _find(folder, entry, folders) for at, entry in enumerate(entries)]
    for file in (each for each in files if not each.inputs):
        from dxonnx.setup.adoption import take_from_others  # which loads every reader of seeds

        take_from_others(file, files)
        if not file.inputs and is_source(file.path):
            raise ModelError(f"{file.path}: does not run on the inputs of the run's models")
    return [Located(entry, files[at], at in named) for at, entry in enumerate(entries)]


def _is_folder(text: str) -> bool:
    return Path(text).is_dir() and not is_saved_model(Path(text))


def _file_name(entry: ModelEntry) -> str:
    return PureWindowsPath(entry.path).name  # splits at either kind of slash


def _assign(
    text: str, folder: RunFolder, taken: dict[int, Backend], position: int | None
) -> tuple[int, Backend]:
    """The model that a file stands for: by name, content, file name, or place in a full list."""
    from dxonnx.backends.source.calls import refusals  # slow to import, for the usual verify

    entries = folder.manifest.models
    free = [at for at in range(len(entries)) if at not in taken]
    for at in free:
        if text.startswith(f"{entries[at].name}="):
            path = Path(text.removeprefix(f"{entries[at].name}=")).expanduser()
            return at, _open_as(folder, entries[at], path, is_named=True)
    if "=" not in text or Path(text).exists():
        path = Path(text)
        file = None if is_source(path) else open_model(path)  # a source needs its entry to load
        with refusals(path):
            sha256 = file.fingerprint if file else fingerprint(path)
        for matches in (
            [at for at in free if entries[at].sha256 == sha256],
            [at for at in free if _file_name(entries[at]) == path.name],
            [at for at in free if at == position],
        ):
            if matches:
                at = position if position in matches else matches[0]
                python = folder.config.models[at].python
                if file is None or entries[at].runtime != file.runtime or python:
                    file = _open_as(folder, entries[at], path, is_named=True)
                return at, file
    names = ", ".join(entries[at].name for at in free) or "no other"
    raise ModelError(f"{text}: say which model it replaces, as NAME=FILE; the run has {names}")


def _files(paths: Iterable[Path]) -> list[Path]:
    found = []
    for path in paths:
        with suppress(OSError, ValueError):
            found += [path] if exists(path) else []
    return found


def _open_as(folder: RunFolder, entry: ModelEntry, path: Path, is_named: bool = False) -> Backend:
    """In the runtime that the run's model had, unless the file is of a kind that it cannot read."""
    runtime = entry.runtime if reads(entry.runtime, path) else None
    recorded = folder.config.models[folder.manifest.models.index(entry)]
    keys = ["input_shapes"] if is_source(path) else []
    if is_alike := path.suffix == PureWindowsPath(entry.path).suffix:
        keys += ["python", "timeout", "optimization", "exact_int8"]
    update: dict[str, object] = {key: getattr(recorded, key) for key in keys} | {"runtime": runtime}
    update["weights"] = weights_of(path, recorded.weights) if is_alike else None
    own = ModelConfig(path=path).model_copy(update=update)
    check_recorded(own, folder.path, is_named)
    return open_model(own)


def _open(folder: RunFolder, entry: ModelEntry, path: Path) -> Backend:
    try:
        return _open_as(folder, entry, path)
    except ModelError as error:
        raise DamagedModelError(f"A model has changed since the run: {error}") from None


def _by_name(folder: RunFolder, entry: ModelEntry, folders: Iterable[Path]) -> Backend | None:
    """The original if one of these folders has it, or else the first file of its name."""
    paths = _files(each / _file_name(entry) for each in folders)
    hashes = {each.sha256 for each in folder.manifest.models}
    for path in list(paths):
        with suppress(ModelError):
            if (file := _open_as(folder, entry, path)).fingerprint == entry.sha256:
                return file
            if file.fingerprint in hashes:  # another of the run's models, whose file is named alike
                paths.remove(path)
    return _open(folder, entry, paths[0]) if paths else None


def _in_place(folder: RunFolder, entry: ModelEntry) -> Backend | None:
    """The file where the run had it, by its whole path or as seen from the run folder. Those are
    two files once the folder is copied, and neither may hide that the other has changed."""
    places = [folder.place_of(Path(entry.path))]
    places += [folder.path / entry.relative_path] if entry.relative_path else []
    paths = _files(places)
    if paths[1:] and paths[0].resolve() == paths[1].resolve():
        paths.pop()
    files = (_open(folder, entry, path) for path in paths)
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
