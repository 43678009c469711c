"""The pipeline of `compare`: measure every seed, store those that differ, and apply the limits."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dxonnx.audit.compare.candidates import load_compared, reference_entry
from dxonnx.audit.compare.cost import with_costs
from dxonnx.audit.compare.distinct import Distinct
from dxonnx.audit.compare.faults import find_faults
from dxonnx.audit.compare.generators.survey import survey_type
from dxonnx.audit.compare.head_survey import HeadSurvey
from dxonnx.audit.compare.limits import Limits, has_accuracy
from dxonnx.audit.compare.recording import check_recordings
from dxonnx.audit.compare.reference import with_misfed_reference
from dxonnx.audit.compare.scope import within_scope
from dxonnx.audit.compare.survey import Survey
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
from dxonnx.inputs.registry import make_domain
from dxonnx.model.ensemble import Ensemble, position_of
from dxonnx.setup.arrangement import check_arrangement
from dxonnx.setup.health import health_warnings
from dxonnx.setup.pairing import assemble_pairs
from dxonnx.setup.subjects import Subjects, within_memory
from dxonnx.store.manifest import Manifest, StopReason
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
    subjects, choices = Subjects.open(config, reference=reference_entry(config)), list[str]()
    config = subjects.config
    seeds, domain = subjects.seeds, make_domain(subjects.seeds.space, config.features)
    if limits.accuracy_drop is not None and seeds.labels is None:
        raise no_labels()
    models = load_compared(subjects, reference_entry(config))
    check_recordings(subjects, models, listener)
    reference = position_of(models, config.search.reference, "[search] reference") or 0
    decoded = assemble_pairs(config, models, reference, seeds.labels, choices)
    labels = labels_by_head(subjects, decoded, reference)
    check_arrangement(seeds, models, decoded, labels)
    survey = survey_type(decoded)(
        decoded,
        domain,
        seeds,
        labels,
        reference,
        keeps_examples=True,
        models=models,
        oracle=config.oracle,
    )
    ensembles = [head.ensemble for head in survey.heads if not head.is_second]
    on_gpu = any(model.network.on_gpu for model in models)
    size = within_memory(subjects.gpu_shard_size if on_gpu else subjects.shard_size, ensembles)
    shards = Shards(
        seeds, subjects.window, min(size, survey.room), [h.labels for h in survey.heads]
    )
    labelled = [head.ensemble.name for head in survey.heads if _is_labelled(head, subjects.window)]
    if limits.accuracy_drop is not None and not labelled:
        raise no_labels()
    if reason := resolve_device(config.search.device).reason:
        listener.note(f"Using the CPU: {reason}.")
    notes = list(dict.fromkeys(subjects.notes(models) + choices))
    for note in notes:
        listener.note(note)
    manifest = new_manifest(config, ensembles, Fingerprints.of(subjects), notes, out)
    with new_store(out) as store:
        job = _Job(store, manifest.model_copy(update={"command": "compare"}), survey)
        job.save("running")
        write_whole(out / CONFIG, [config_text(config, out, "compare")])
        try:
            available = len(subjects.window) - job.measure(shards, listener, spent)
        except KeyboardInterrupt:
            job.save("interrupted")
            raise
        listener.progress(Progress("Looking for causes"))
        comparison = survey.comparison(available)
        checked = limits.apply(comparison.pairs, labelled, survey.distinct.count)
        comparison = comparison.model_copy(update={"limits": checked})
        comparison = with_misfed_reference(comparison, survey.heads)
        late = job.notes(comparison)
        for note in late:
            listener.note(note)
        faults, inputs = find_faults(comparison.pairs, config, models, seeds, subjects.window)
        for name, value in inputs.items():
            store.save_file(name, seeds.space.files.save(value))
        update = {"accept": list(limits.accept), "faults": faults}
        unread = available - comparison.seeds
        comparison = within_scope(comparison.model_copy(update=update), decoded, unread)
        comparison = with_costs(comparison, models, seeds, subjects.window)
        job.save("seeds exhausted", comparison, late)
    return RunFolder(out)


class _Job:
    def __init__(self, store: Store, manifest: Manifest, survey: Survey) -> None:
        self._store, self._manifest = store, manifest
        self._survey, self._totals, self._logged = survey, Totals(), Logged()

    def measure(self, shards: Shards, listener: Listener, spent: Distinct | None) -> int:
        """Returns how many seeds it passed over as `spent`."""
        passed_over = 0
        for number, seeds in enumerate(shards.ranges):
            done = seeds.start - shards.window.start
            listener.progress(Progress("Comparing", done, len(shards.window)))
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
            self._add(screening.results)
            self._totals += screening.counts
        self._add(self._survey.nonfinite)
        return passed_over

    def _add(self, results: Sequence[Result]) -> None:
        for result in results:
            self._store.add(result)
            self._logged.add(result.record)

    def notes(self, comparison: Comparison) -> list[str]:
        """A verdict says nothing of a reference that is itself set up wrongly."""
        notes = []
        if skipped := self._logged.records[Skipped.log]:
            notes.append(f"{counted(skipped, 'seed')} could not be read: see skipped.jsonl.")
        for head in self._survey.heads:
            pairs = [pair for pair in comparison.pairs if pair.head == head.ensemble.name]
            if (sample := head.sample()) and not any(pair.causes for pair in pairs):
                (seeds, answers, labels), at = sample, pairs[0].reference
                alone = replace(head.ensemble, heads=[head.ensemble.heads[at]])
                notes += health_warnings(alone, seeds, labels, answers=answers[[at]])
        return notes

    def save(
        self, reason: StopReason, comparison: Comparison | None = None, notes: Sequence[str] = ()
    ) -> None:
        model = self._survey.heads[0].ensemble.models[0]
        pairs = comparison.pairs if comparison else []
        named, judged = {each.file for p in pairs for each in p.worst}, {p.head for p in pairs}
        heads = [h for h in self._survey.heads if not h.is_second or h.ensemble.name in judged]
        for name, value in self._survey.worst_inputs().items():
            if name in named:
                self._store.save_file(name, model.space.files.save(value))
        update = {
            "stop_reason": reason,
            "heads": [head_entry(head.ensemble) for head in heads],
            "counts": derive_counts(
                self._totals, self._logged, len(self._manifest.models), seeking=False
            ),
            "comparison": comparison,
            "warnings": [*self._manifest.warnings, *notes],
        }
        self._store.sync()
        self._store.save_manifest(self._manifest.model_copy(update=update))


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
