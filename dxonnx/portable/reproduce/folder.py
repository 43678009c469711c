"""Read a finding from the run folder."""

import json
from pathlib import Path, PureWindowsPath

import numpy as np

from dxonnx.portable.arrays import Answers, Array, Json, roles
from dxonnx.portable.formats import FileFormat
from dxonnx.portable.oracles.base import Oracle


def inside(folder: Path, name: str) -> Path:
    path = (folder / name).resolve()
    if folder not in path.parents:
        raise ValueError(f"{name} lies outside the run folder")
    return path


def read_finding(folder: Path, wanted: str) -> tuple[int, Json]:
    """By its number or by one of its files. A file's folder counts only where it fits."""
    parts, by_name = PureWindowsPath(wanted).parts, None
    with (folder / "findings.jsonl").open(encoding="utf-8-sig") as log:
        for number, line in enumerate(filter(str.strip, log), 1):
            if wanted.isdecimal() and int(wanted) != number:
                continue
            finding = json.loads(line)
            if wanted.isdecimal():
                return number, finding
            for name, variant in files_of(finding):
                if Path(name).parts[-2:] == parts[-2:]:
                    return number, variant
                if Path(name).name == parts[-1]:
                    by_name = by_name or (number, variant)
    if by_name is None:
        raise ValueError(f"this run has no finding {wanted}")
    return by_name


def files_of(finding: Json) -> list[tuple[str, Json]]:
    """Each file that a finding has, with the record of the input to run for it."""
    files = [(finding.get(key), finding) for key in ("file", "seed_file", "answers_file")]
    if strongest := finding.get("strongest"):
        of_the_first = {"change": "its strongest input", "answers_file": None, "motion": None}
        record = finding | of_the_first | {"conflicts": None} | strongest
        files += [(strongest["file"], record), (strongest.get("answers_file"), record)]
    return [(name, record) for name, record in files if name]


def read_input(folder: Path, files: FileFormat, name: str) -> Array:
    path = inside(folder, name)
    try:
        return files.load(path)
    except ValueError as cause:
        raise ValueError(f"{name}: {cause}") from None


def read_seed(folder: Path, files: FileFormat, finding: Json, value: Array) -> Array:
    """A table's seed may be on record as its non-zero entries, or as the columns that changed."""
    if finding.get("seed_file"):
        return read_input(folder, files, finding["seed_file"])
    is_sparse = finding.get("seed_row") is not None
    seed = np.zeros_like(value) if is_sparse else value.copy()
    for column, before, *_ in finding["seed_row" if is_sparse else "columns"]:
        seed[column] = before
    return seed


def recorded_answers(
    folder: Path, finding: Json, at: int, oracle: Oracle, like: Answers
) -> list[Answers]:
    """What one model answered in the audit, on the seed and on the finding."""
    if not finding.get("answers_file"):
        try:
            keys = ("seed_predictions", "predictions")
            return [oracle.recall(finding[key][at], like) for key in keys]
        except NotImplementedError:
            raise ValueError("this input's answers are not on record; give every model") from None
    before, after = np.zeros_like(like), np.zeros_like(like)
    with np.load(inside(folder, finding["answers_file"]), allow_pickle=False) as arrays:
        for role in roles(like):
            before[role], after[role] = arrays[f"seed_{role}"][at], arrays[role][at]
    return [before, after]
