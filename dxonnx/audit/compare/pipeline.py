"""The pipeline of `compare`: measure every seed, store those that differ, and apply the limits."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from dxonnx.audit.compare.candidates import load_compared, reference_entry
from dxonnx.audit.compare.cost import costs_of
from dxonnx.audit.compare.distinct import Distinct
from dxonnx.audit.compare.faults import find_faults
from dxonnx.audit.compare.generators.survey import whole_survey
from dxonnx.audit.compare.head_survey import HeadSurvey
from dxonnx.audit.compare.limits import Limits, has_accuracy
from dxonnx.audit.compare.recording import check_recordings
from dxonnx.audit.compare.reference import with_misfed_reference
from dxonnx.audit.compare.scope import within_scope
from dxonnx.audit.counts import derive_counts
from dxonnx.audit.logged import Logged
from dxonnx.audit.provenance import CONFIG, Fingerprints, config_text, head_entry, new_manifest
from dxonnx.audit.screening import sort_seeds
from dxonnx.audit.shard import Shards
from dxonnx.audit.totals import Totals
from dxonnx.backends.device import resolve_device
from dxonnx.core.config import Config
from dxonnx.core.config.load import check_recordable
from dxonnx.core.errors import ConfigError
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.comparison import Comparison
from dxonnx.core.records.findings import Result, Skipped
from dxonnx.core.words import counted
from dxonnx.inputs.labels.truth import Labels
from dxonnx.model.ensemble import Ensemble, position_of
from dxonnx.setup.arrangement import check_arrangement
from dxonnx.setup.pairing import assemble_pairs
from dxonnx.setup.subjects import Subjects, within_memory
from dxonnx.store.manifest import StopReason
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import Store, check_unused, new_store, write_whole


def run_comparison(
    config: Config, out: Path, limits: Limits, listener: Listener, spent: Distinct | None = None
) -> RunFolder:
    """It passes over the seeds that are `spent`, since a candidate was fitted to them."""
    if len(config.models) < 2:
        raise ConfigError("compare needs a reference and at least one candidate to compare with it")
    check_recordable(config)
    check_unused(out)
    listener.progress(Progress("Loading models"))
    subjects = Subjects.open(config, reference=reference_entry(config))
    job = _Job(subjects, limits, listener, out)
    with new_store(out) as store:
        job.save(store, "running")
        write_whole(out / CONFIG, [config_text(subjects.config, out, "compare")])
        try:
            available = len(subjects.window) - job.measure(store, spent)
        except KeyboardInterrupt:
            job.save(store, "interrupted")
            raise
        listener.progress(Progress("Looking for causes"))
        job.save(store, "seeds exhausted", job.conclude(store, available))
    return RunFolder(out)


class _Job:
    def __init__(self, subjects: Subjects, limits: Limits, listener: Listener, out: Path) -> None:
        self._subjects, self._limits, self._listener = subjects, limits, listener
        self._totals, self._logged = Totals(), Logged()
        config, seeds, choices = subjects.config, subjects.seeds, list[str]()
        if limits.accuracy_drop is not None and seeds.labels is None:
            raise no_labels()
        self._models = models = load_compared(subjects, reference_entry(config))
        check_recordings(subjects, models, listener)
        reference = position_of(models, config.search.reference, "[search] reference") or 0
        self._decoded = decoded = assemble_pairs(config, models, reference, seeds.labels, choices)
        labels = labels_by_head(subjects, decoded, reference)
        check_arrangement(seeds, models, decoded, labels)
        self._survey = survey = whole_survey(config, models, decoded, seeds, labels, reference)
        ensembles = [head.ensemble for head in survey.heads if not head.is_second]
        on_gpu = any(model.network.on_gpu for model in models)
        size = within_memory(subjects.gpu_shard_size if on_gpu else subjects.shard_size, ensembles)
        by_head = [head.labels for head in survey.heads]
        self._shards = Shards(seeds, subjects.window, min(size, survey.room), by_head)
        self._labelled = [h.ensemble.name for h in survey.heads if _is_labelled(h, subjects.window)]
        if limits.accuracy_drop is not None and not self._labelled:
            raise no_labels()
        if reason := resolve_device(config.search.device).reason:
            listener.note(f"Using the CPU: {reason}.")
        self._notes: list[str] = []
        self._note(dict.fromkeys(subjects.notes(models) + choices))
        self._manifest = new_manifest(config, ensembles, Fingerprints.of(subjects), [], out)

    def measure(self, store: Store, spent: Distinct | None) -> int:
        """Returns how many seeds it passed over as `spent`."""
        shards, passed_over = self._shards, 0
        for number, seeds in enumerate(shards.ranges):
            done = seeds.start - shards.window.start
            self._listener.progress(Progress("Comparing", done, len(shards.window)))
            batch = shards.batch(number)
            if spent:
                kept = spent.are_new(batch.values)
                passed_over += int((~kept).sum())
                batch = replace(batch, indices=batch.indices[kept], values=batch.values[kept])
            shard = shards.of(batch, number)
            answers = self._survey.add(shard.batch)
            labels = [shard.labels[self._survey.heads.index(head)] for head in answers]
            ensembles = [head.ensemble for head in answers]
            screening = sort_seeds(ensembles, [*answers.values()], replace(shard, labels=labels))
            self._add(store, screening.results)
            self._totals += screening.counts
        self._add(store, self._survey.nonfinite)
        return passed_over

    def _add(self, store: Store, results: Sequence[Result]) -> None:
        for result in results:
            store.add(result)
            self._logged.add(result.record)

    def _note(self, notes: Iterable[str]) -> None:
        for note in notes:
            self._listener.note(note)
            self._notes.append(note)

    def conclude(self, store: Store, available: int) -> Comparison:
        """The verdicts and limits, of which none passes on what was misfed or left out."""
        survey, subjects, notes = self._survey, self._subjects, []
        if skipped := self._logged.records[Skipped.log]:
            notes.append(f"{counted(skipped, 'seed')} could not be read: see skipped.jsonl.")
        found = survey.comparison(available)
        limits = self._limits.apply(found.pairs, self._labelled, survey.distinct.count)
        found = found.model_copy(update={"limits": limits, "accept": list(self._limits.accept)})
        found = within_scope(with_misfed_reference(found, survey.heads, notes), self._decoded)
        self._note(notes)
        given = self._models, subjects.seeds, subjects.window
        faults, inputs = find_faults(found.pairs, subjects.config, *given)
        for name, value in inputs.items():
            store.save_file(name, subjects.seeds.space.files.save(value))
        return found.model_copy(update={"faults": faults, "costs": costs_of(found, *given)})

    def save(self, store: Store, reason: StopReason, comparison: Comparison | None = None) -> None:
        model = self._survey.heads[0].ensemble.models[0]
        pairs = comparison.pairs if comparison else []
        named, judged = {each.file for p in pairs for each in p.worst}, {p.head for p in pairs}
        heads = [h for h in self._survey.heads if not h.is_second or h.ensemble.name in judged]
        for name, value in self._survey.worst_inputs().items():
            if name in named:
                store.save_file(name, model.space.files.save(value))
        update = {
            "command": "compare",
            "stop_reason": reason,
            "heads": [head_entry(head.ensemble) for head in heads],
            "counts": derive_counts(
                self._totals, self._logged, len(self._manifest.models), seeking=False
            ),
            "comparison": comparison,
            "warnings": list(self._notes),
        }
        store.sync()
        store.save_manifest(self._manifest.model_copy(update=update))


def labels_by_head(
    subjects: Subjects, decoded: Sequence[Ensemble], reference: int
) -> list[Labels | None]:
    """Per head. Among the heads of each candidate, they belong to the one that they fit."""
    found: dict[int, Labels | None] = {}
    for model in range(len(subjects.files)):
        own = [at for at, each in enumerate(decoded) if not each.heads[model].is_absent]
        if model != reference and not found.keys() >= set(own):
            found = (
                dict(zip(own, subjects.labels([decoded[at] for at in own]), strict=True)) | found
            )
    return [found[at] for at in range(len(decoded))]


def _is_labelled(head: HeadSurvey, window: range) -> bool:
    """Whether its accuracy can be measured."""
    is_known = head.labels is not None and any(head.labels[at] is not None for at in window)
    return is_known and has_accuracy(head.ensemble.oracle)


def no_labels() -> ConfigError:
    return ConfigError(
        "--max-accuracy-drop needs labels by which an answer is right or wrong, and these seeds "
        "have none: give --labels or --label-column, or use --max-flips"
    )
