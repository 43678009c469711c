"""Find the model files."""

import re
from pathlib import Path, PureWindowsPath

from dxonnx.portable import identify
from dxonnx.portable.arrays import Json
from dxonnx.portable.guards import Refusal
from dxonnx.portable.runner import is_trusted


def sha256(path: Path, recorded_weights: str | None = None) -> str:
    """With weights in other files, it is the hash of the list of all the files' hashes."""
    if identify.is_source(path):
        try:
            return identify.fingerprint(path, identify.weights_of(path, recorded_weights))
        except Refusal as refusal:
            raise ValueError(refusal.about(path)) from None
    content = path.read_bytes()
    entries = re.finditer(rb"\n\x08location\x12([\x01-\x7f])", content)
    names = {content[at.end() : at.end() + at[1][0]].decode(errors="replace") for at in entries}
    if path.suffix.lower() == ".xml":  # OpenVINO's weights lie beside it
        names = {path.with_suffix(".bin").name}
    weights = filter(Path.is_file, (path.parent / name for name in sorted(names)))
    return identify.joint_digest(list(map(identify.file_digest, (path, *weights))))


def find_models(run_folder: Path, models: list[Json], given: list[str]) -> list[Path | None]:
    """Files given count by name, content, file name or place; the rest are looked for."""
    file_names = [PureWindowsPath(model["path"]).name for model in models]
    folders = [Path(text) for text in given if _is_folder(text)]
    files = [text for text in given if not _is_folder(text)]
    found: list[Path | None] = [None] * len(models)
    for place, text in enumerate(files):
        free = [at for at, path in enumerate(found) if path is None]
        if named := [at for at in free if text.startswith(models[at]["name"] + "=")]:
            found[named[0]] = Path(text[len(models[named[0]]["name"]) + 1 :]).expanduser()
            continue
        digest = sha256(Path(text))
        fitting = [at for at in free if models[at]["sha256"] == digest]
        fitting += [at for at in free if file_names[at] == Path(text).name]
        fitting += [at for at in free if at == place and len(files) == len(models)]
        if not fitting:
            names = ", ".join(model["name"] for model in models)
            raise ValueError(f"{text}: say which model it is, as NAME=FILE; the run has {names}")
        found[fitting[0]] = Path(text)
    nearby = [run_folder / "models", run_folder, run_folder.parent, Path(), Path("models")]
    for at, (model, name) in enumerate(zip(models, file_names, strict=True)):
        places = [Path(model["path"]), run_folder / (model["relative_path"] or name)]
        places = [folder / name for folder in folders] + places + [each / name for each in nearby]
        if found[at] is None and (there := [path for path in places if is_file(path)]):
            found[at] = next((path for path in there if sha256(path) == model["sha256"]), there[0])
    return found


def _is_folder(text: str) -> bool:
    return Path(text).is_dir() and not identify.is_saved_model(Path(text))


def is_file(path: Path) -> bool:
    """Whether a model is there that may be run unasked. One that was in memory is gone."""
    if path.suffix == identify.IN_MEMORY or (identify.names_code(path) and not is_trusted()):
        return False
    try:
        return identify.exists(path)
    except OSError:  # such as the auditor's home folder, on a shared machine
        return False
