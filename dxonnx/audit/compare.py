"""The pipeline of `compare`: measure every seed, store those that differ, and apply the limits."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dxonnx.analysis.compare.limits import Limits, has_accuracy
from dxonnx.analysis.compare.survey import Labels, Survey
from dxonnx.audit.counts import derive_counts
from dxonnx.audit.provenance import CONFIG, Fingerprints, config_text, new_manifest
from dxonnx.audit.screening import sort_seeds
from dxonnx.audit.shard import Shards
from dxonnx.audit.totals import Totals
from dxonnx.config import Config
from dxonnx.config.load import check_recordable
from dxonnx.constraints import make_domain
from dxonnx.errors import ConfigError
from dxonnx.model import Ensemble, assemble
from dxonnx.progress import Listener, Progress
from dxonnx.run_folder import (
    Manifest,
    NonFinite,
    Result,
    RunFolder,
    Store,
    check_unused,
    write_whole,
)
from dxonnx.run_folder.comparison import Comparison
from dxonnx.run_folder.manifest import StopReason
from dxonnx.runtime import resolve_device
from dxonnx.setup.health import health_warnings
from dxonnx.setup.subjects import Subjects, within_memory
from dxonnx.words import counted


def run_comparison(config: Config, out: Path, limits: Limits, listener: Listener) -> RunFolder:
    if len(config.models) < 2:
        raise ConfigError("compare needs a reference and at least one candidate to compare with it")
    check_recordable(config)
    check_unused(out)
    listener.progress(Progress("Loading models"))
    subjects, choices = Subjects.open(config), list[str]()
    seeds, domain = subjects.seeds, make_domain(subjects.seeds.space, config.features)
    if limits.accuracy_drop is not None and seeds.labels is None:
        raise _no_labels()
    models = subjects.load_models()
    ensembles = assemble(config, models, choices)
    reference = ensembles[0].position(config.search.reference, "[search] reference") or 0
    on_gpu = any(model.network.on_gpu for model in models)
    size = within_memory(subjects.gpu_shard_size if on_gpu else subjects.shard_size, ensembles)
    shards = Shards(seeds, subjects.window, size, subjects.labels(ensembles))
    labelled = _labelled(ensembles, shards.labels, subjects.window)
    if limits.accuracy_drop is not None and labelled is None:
        raise _no_labels()
    if reason := resolve_device(config.search.device).reason:
        listener.note(f"Using the CPU: {reason}.")
    notes = subjects.notes(models) + choices
    for note in notes:
        listener.note(note)
    survey = Survey(ensembles, domain, seeds, shards.labels, reference, keeps_examples=True)
    manifest = new_manifest(config, ensembles, Fingerprints.of(subjects), notes, out)
    with Store(out) as store:
        check_unused(out)  # again, now that the lock is ours
        job = _Job(store, manifest.model_copy(update={"command": "compare"}), ensembles, survey)
        job.save("running")
        write_whole(out / CONFIG, [config_text(config, out, "compare")])
        try:
            job.measure(shards, listener)
        except KeyboardInterrupt:
            job.save("interrupted")
            raise
        listener.progress(Progress("Looking for causes"))
        comparison = survey.comparison(len(subjects.window))
        checked = limits.apply(comparison.pairs, labelled.name if labelled else None)
        late = job.notes(comparison)
        for note in late:
            listener.note(note)
        job.save("seeds exhausted", comparison.model_copy(update={"limits": checked}), late)
    return RunFolder(out)


class _Job:
    def __init__(
        self, store: Store, manifest: Manifest, ensembles: Sequence[Ensemble], survey: Survey
    ) -> None:
        self._store, self._manifest = store, manifest
        self._ensembles, self._survey, self._totals = ensembles, survey, Totals()

    def measure(self, shards: Shards, listener: Listener) -> None:
        for number, seeds in enumerate(shards.ranges):
            done = seeds.start - shards.window.start
            listener.progress(Progress("Comparing", done, len(shards.window)))
            shard = shards.read(number, ())
            answers = self._survey.add(shard.batch)
            screening = sort_seeds(self._ensembles, answers, shard)
            self._add(screening.results)
            self._totals += screening.counts
        self._add(self._survey.nonfinite)

    def _add(self, results: Sequence[Result]) -> None:
        for result in results:
            self._store.add(result)
            self._totals.nonfinite += isinstance(result.record, NonFinite)

    def notes(self, comparison: Comparison) -> list[str]:
        """A verdict says nothing of a reference that is itself set up wrongly."""
        notes = []
        if skipped := self._totals.skipped:
            notes.append(f"{counted(skipped, 'seed')} could not be read: see skipped.jsonl.")
        for head, ensemble in enumerate(self._ensembles):
            pairs = [pair for pair in comparison.pairs if pair.head == ensemble.name]
            if not any(pair.causes for pair in pairs):
                (seeds, answers, labels), at = self._survey.sample(head), pairs[0].reference
                alone = replace(ensemble, heads=[ensemble.heads[at]])
                notes += health_warnings(alone, seeds, labels, answers=answers[[at]])
        return notes

    def save(
        self, reason: StopReason, comparison: Comparison | None = None, notes: Sequence[str] = ()
    ) -> None:
        model = self._ensembles[0].models[0]
        named = {
            each.file for pair in (comparison.pairs if comparison else ()) for each in pair.worst
        }
        for name, value in self._survey.worst_inputs().items():
            if name in named:
                self._store.save_file(name, model.space.files.save(value))
        update = {
            "stop_reason": reason,
            "counts": derive_counts(self._totals, (), len(self._manifest.models), seeking=False),
            "comparison": comparison,
            "warnings": [*self._manifest.warnings, *notes],
        }
        self._store.sync()
        self._store.save_manifest(self._manifest.model_copy(update=update))


def _labelled(
    ensembles: Sequence[Ensemble], labels: Sequence[Labels | None], window: range
) -> Ensemble | None:
    """The head whose accuracy can be measured."""
    for ensemble, own in zip(ensembles, labels, strict=True):
        is_known = own is not None and any(own[at] is not None for at in window)
        if is_known and has_accuracy(ensemble.oracle):
            return ensemble
    return None


def _no_labels() -> ConfigError:
    return ConfigError(
        "--max-accuracy-drop needs labels by which an answer is right or wrong, and these seeds "
        "have none: give --labels or --label-column, or use --max-flips"
    )
