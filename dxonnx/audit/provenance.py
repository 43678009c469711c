"""Put a run's settings, models and ledger on record, and tell whether two runs are one audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from dxonnx.audit.counts import TaskName, derive_counts
from dxonnx.audit.ledger import Ledger
from dxonnx.audit.logged import Logged
from dxonnx.audit.totals import Totals
from dxonnx.backends.base import Backend
from dxonnx.backends.device import resolve_device
from dxonnx.backends.environment import environment
from dxonnx.core.config import Config, relative_path
from dxonnx.core.config.load import map_paths, paths_of
from dxonnx.core.config.toml_document import document
from dxonnx.core.errors import DxonnxError, RunFolderError
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.model.model import providers_of
from dxonnx.setup.reassembly import Recorded
from dxonnx.setup.subjects import Subjects
from dxonnx.store.encoders import recorded_encoder
from dxonnx.store.manifest import (
    Counts,
    CoverageCounts,
    HeadEntry,
    LayerCounts,
    Manifest,
    ModelEntry,
    now,
)
from dxonnx.store.reader import RunFolder

if TYPE_CHECKING:  # `compare` need not load the search
    from dxonnx.audit.searcher import Searcher
CONFIG = "config.toml"


@dataclass(frozen=True)
class Fingerprints:
    seeds: str
    profile: str | None

    @classmethod
    def of(cls, subjects: Subjects) -> Self:
        profile = subjects.config.coverage.profile
        other = subjects.open_other(profile).fingerprint() if profile else None
        return cls(subjects.seeds.fingerprint(), other)


def new_manifest(
    config: Config,
    ensembles: Sequence[Ensemble],
    fingerprints: Fingerprints,
    notes: list[str],
    folder: Path,
    *,
    uses_gradients: bool = False,
) -> Manifest:
    """The manifest of a job that is about to start, with nothing counted yet."""
    first = ensembles[0]
    return Manifest(
        started=now(),
        stop_reason="running",
        settings=settings_of(config),
        relative_paths={
            str(path.absolute()): relative
            for path in paths_of(config)
            if (relative := relative_path(path, folder))
        },
        seeds_sha256=fingerprints.seeds,
        profile_sha256=fingerprints.profile,
        space=first.models[0].space.to_json(),
        class_names=list(first.class_names),
        models=[model_entry(head, folder, uses_gradients) for head in first.heads],
        heads=[head_entry(ensemble) for ensemble in ensembles],
        provider=providers_of(first.models),
        device_note=resolve_device(config.search.device).reason,
        counts=derive_counts(Totals(), Logged(), len(first.heads), seeking=False),
        environment=environment(model.file for model in first.models),
        coverage=[CoverageCounts(before=0, after=0, total=0, layers=[])] * len(first.heads),
        search_seconds=0,
        warnings=notes,
    )


def settings_of(config: Config) -> dict[str, Any]:
    return map_paths(config.model_dump(), lambda path: str(path.absolute()))


def config_text(config: Config, folder: Path, command: str = "run") -> bytes:
    """A config file, to lie in `folder`, that repeats the audit."""
    data = config.model_dump(exclude_none=True)
    text = document(
        map_paths(data, lambda path: relative_path(path, folder) or str(path.absolute()))
    )
    again = f"dxonnx {command} --config {CONFIG} --out ../again"
    return f"# To repeat this audit: {again}\n\n{text}".encode()


def model_entry(head: Head, folder: Path, used_gradient: bool) -> ModelEntry:
    model = head.model
    return ModelEntry(
        name=model.name,
        path=str(model.file.path.absolute()),
        relative_path=relative_path(model.file.path, folder),
        sha256=model.file.fingerprint,
        runtime=model.file.runtime,
        provider=model.provider,
        no_gradient_reason=head.no_gradient_reason if used_gradient else None,
        gradient_device=head.gradient.device if used_gradient and head.gradient else None,
        preprocess=model.encoder.to_json(),
        head=head.decoder.to_json(),
    )


def head_entry(ensemble: Ensemble) -> HeadEntry:
    recorded = Recorded.of(ensemble)
    return HeadEntry(
        name=ensemble.name,
        oracle={"kind": recorded.rule.kind} | recorded.rule.parameters(),
        reason=ensemble.reason,
        min_margin=ensemble.min_margin,
        class_names=list(ensemble.class_names),
        outputs=list(recorded.outputs),
        decoders=[head.decoder.to_json() for head in ensemble.heads],
    )


def counts_of(ledger: Ledger, searcher: "Searcher") -> Counts:
    tasks = [
        TaskName(*key, task.constraint.unit, task.constraint.limit)
        for key, task in zip(searcher.task_keys, searcher.tasks, strict=True)
    ]
    models, seeking = len(searcher.models), searcher.seeks_findings
    return derive_counts(ledger.counts, ledger.logged, models, tasks, seeking=seeking)


def coverage_of(ledger: Ledger, searcher: "Searcher") -> list[CoverageCounts]:
    entries = []
    for model, before, after in zip(searcher.models, ledger.before, ledger.after, strict=True):
        names = [layer.name for layer in model.layers]
        layers = [
            LayerCounts(name=old.name, before=old.covered, after=new.covered, total=old.total)
            for old, new in zip(before.by_layer(names), after.by_layer(names), strict=True)
        ]
        entries.append(
            CoverageCounts(
                before=before.covered, after=after.covered, total=after.total, layers=layers
            )
        )
    return entries


class SeedWatch:
    """Tells whether the seeds still have the fingerprint that a run recorded as it began."""

    def __init__(self, subjects: Subjects, fingerprint: str) -> None:
        self._subjects, self._fingerprint = subjects, fingerprint
        self._stamps = self._stamp()

    def changed(self) -> bool:
        """Open seeds may be read from a copy, so they are opened anew if a file was touched."""
        try:
            touched = self._stamp() != self._stamps
            subjects = Subjects.open(self._subjects.config) if touched else self._subjects
            return subjects.seeds.fingerprint() != self._fingerprint
        except (DxonnxError, OSError):
            return True

    def _stamp(self) -> list[tuple[int, int, int]]:
        paths = self._subjects.seeds.path, self._subjects.seeds.labels_path
        stats = [path.stat() for path in paths if path and path.is_file()]
        return [(each.st_ino, each.st_size, each.st_mtime_ns) for each in stats]


def check_same_audit(
    folder: RunFolder, config: Config, files: Sequence[Backend], fingerprints: Fingerprints
) -> None:
    """Files count by content, not by place, and the time limit may change."""

    def refuse(what: str) -> RunFolderError:
        return RunFolderError(f"{folder.path}: cannot resume, because {what} since that run")

    old = folder.manifest
    if len(old.models) != len(files):
        raise refuse("the number of models has changed")
    for before, file, entry in zip(old.models, files, config.models, strict=True):
        if before.sha256 != file.fingerprint:
            raise refuse(f"the model {file.path.absolute()} has changed")
        if (encoder := recorded_encoder(before, entry)) and encoder.changed_file:
            raise refuse(f"{encoder.changed_file} has changed")
    if (old.seeds_sha256, old.profile_sha256) != (fingerprints.seeds, fingerprints.profile):
        source = (
            config.seeds.path if old.seeds_sha256 != fingerprints.seeds else config.coverage.profile
        )
        raise refuse(f"the seeds or labels in {source} have changed")
    then, current = _flat(folder.config), _flat(config)
    for key in sorted((then.keys() | current.keys()) - {"search.time_limit"}):
        if then.get(key) != current.get(key):
            change = f"{then.get(key)!r:.60} to {current.get(key)!r:.60}"
            raise refuse(f"the setting {key} has changed from {change}")


def _flat(config: Config) -> dict[str, Any]:
    data = map_paths(config.model_dump(), lambda _: "a file")
    tables = {f"models.{at + 1}": entry for at, entry in enumerate(data.pop("models"))} | data
    return {
        f"{table}.{key}": value
        for table, keys in tables.items()
        for key, value in (keys or {}).items()
    }
