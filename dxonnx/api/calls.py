"""The commands as functions. Their results are the plain data that `--json` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from dxonnx.analysis.coverage import measure_coverage as measure
from dxonnx.api import jobs
from dxonnx.config import Device, validate_config
from dxonnx.findings.verify import verify_run
from dxonnx.progress import Listener
from dxonnx.run_folder import Finding, RunFolder
from dxonnx.types import Array

StrPath = str | PathLike[str]


class Run:
    """A run folder, open for reading."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self._folder = RunFolder(self.path)

    def summary(self) -> dict[str, Any]:
        """What `dxonnx run --json` prints."""
        return jobs.summary(self._folder)

    def findings(self) -> Iterator[dict[str, Any]]:
        """The lines of `findings.jsonl`, the smallest changes first."""
        return (finding.model_dump(mode="json") for finding in self._folder.records(Finding))

    def load(self, file: str) -> Array:
        """The input that a finding's `file` or `seed_file` names, in the user's units."""
        return self._folder.input(file)


def run(
    models: Sequence[StrPath] = (),
    *,
    out: StrPath,
    seeds: StrPath | None = None,
    config: StrPath | None = None,
    constraints: Sequence[str] | None = None,
    settings: jobs.Tables | None = None,
    resume: bool = False,
    workers: int | None = None,
    ray_address: str | None = None,
) -> Run:
    """Audit some models, as `dxonnx run` does.

    `settings` holds any keys of the config file, by table, and wins over the file:
    `{"seeds": {"limit": 100}, "search": {"effort": 2}}`.
    """
    flags = _flags(settings, seeds)
    if constraints is not None:
        flags.setdefault("search", {})["constraints"] = constraints
    gathered = jobs.gather_config(
        _path(config), _paths(models), flags, Path(out) if resume else None
    )
    jobs.audit(
        gathered, Path(out), Listener(), resume=resume, workers=workers, ray_address=ray_address
    )
    return Run(out)


def measure_coverage(
    models: Sequence[StrPath] = (),
    *,
    seeds: StrPath | None = None,
    config: StrPath | None = None,
    settings: jobs.Tables | None = None,
    subset: bool = False,
) -> dict[str, Any]:
    """What `dxonnx coverage --json` prints."""
    gathered = jobs.gather_config(_path(config), _paths(models), _flags(settings, seeds))
    return asdict(measure(gathered, Listener(), subset=subset))


def verify(
    run: StrPath, models: Sequence[StrPath] = (), *, device: Device = "auto"
) -> dict[str, Any]:
    """What `dxonnx verify --json` prints. Its `"ok"` says whether every finding reproduces."""
    validate_config({"search": {"device": device}}, None)
    given = [fspath(path) for path in _paths(models)]
    return verify_run(Path(run), given, device, Listener()).to_json()


def _flags(settings: jobs.Tables | None, seeds: StrPath | None) -> dict[str, dict[str, Any]]:
    flags = {table: dict(values) for table, values in (settings or {}).items()}
    if seeds is not None:
        flags.setdefault("seeds", {})["path"] = Path(seeds)
    return flags


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def _paths(models: Sequence[StrPath] | StrPath) -> list[Path]:
    return [Path(models)] if isinstance(models, str | PathLike) else [Path(each) for each in models]
