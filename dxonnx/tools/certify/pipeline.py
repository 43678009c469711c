"""The steps of `certify`: load one classifier, export it under noise, and vote seed by seed."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

from dxonnx.audit.certificates.noise import checked_deviation, integer_input
from dxonnx.audit.certificates.voting import Voter
from dxonnx.audit.gate import SEEDS_CHANGED
from dxonnx.audit.provenance import CONFIG, Fingerprints, SeedWatch, config_text, new_manifest
from dxonnx.core.config import Config
from dxonnx.core.config.load import check_recordable
from dxonnx.core.destinations import check_new_file
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.core.progress import Listener, Progress
from dxonnx.inputs.labels.truth import Labels
from dxonnx.model.ensemble import Ensemble
from dxonnx.setup.arrangement import check_arrangement
from dxonnx.setup.assembly import assemble
from dxonnx.setup.classifier import only_classifier
from dxonnx.setup.health import health_warnings
from dxonnx.setup.subjects import Subjects, batches
from dxonnx.store.certificates import FEWEST_SAMPLES, MOST_SAMPLES, Certificate, Certification
from dxonnx.store.manifest import Manifest, StopReason
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import Store, check_unused, new_store, write_whole

_SAVE_SECONDS = 5  # how stale run.json may be while the votes go on
_INTEGERS = re.compile(r":u?int\d+$")  # as an entry of `input_shapes` ends
_HEALTH_SEEDS = 64  # on which the model's preprocessing is judged


@dataclass(frozen=True)
class Request:
    """What a config file does not hold, as the user gave it."""

    sigma: float
    samples: int
    laplace: bool = False
    export: Path | None = None


def run_certification(config: Config, out: Path, request: Request, listener: Listener) -> RunFolder:
    _check(config, out, request)
    listener.progress(Progress("Loading models"))
    subjects, choices = _open(config), list[str]()
    config, models = subjects.config, subjects.load_models()
    ensemble = only_classifier(assemble(config, models, choices), "certify")
    settings = Certification(
        sigma=float(request.sigma),
        samples=int(request.samples),
        laplace=request.laplace,
        rounded_to=integer_input(models[0]),
        exported=request.export.name if request.export else None,
    )
    voter = Voter(ensemble, settings, config.search.random_seed)
    (labels,) = subjects.labels([ensemble])
    check_arrangement(subjects.seeds, models, [ensemble], [labels])
    notes = subjects.notes(models) + choices + _notes(subjects, ensemble, labels)
    for note in notes:
        listener.note(note)
    manifest = new_manifest(config, [ensemble], Fingerprints.of(subjects), notes, out)
    with new_store(out) as store:
        if request.export:
            from dxonnx.tools.certify.export import export_noisy  # which loads ONNX

            listener.progress(Progress("Writing the noisy model"))
            export_noisy(ensemble, voter, settings, request.export)
        write_whole(out / CONFIG, [config_text(config, out, settings.command)])
        _Job(subjects, labels, voter, settings, manifest, store, listener).run()
    return RunFolder(out)


def _check(config: Config, out: Path, request: Request) -> None:
    checked_deviation(request.sigma, "--sigma")
    samples = request.samples
    if not (isinstance(samples, Integral) and FEWEST_SAMPLES <= samples <= MOST_SAMPLES):
        raise ConfigError(
            f"--samples must be a whole number from {FEWEST_SAMPLES} to {MOST_SAMPLES:,}, not "
            f"{samples!r:.60}"
        )
    if len(config.models) > 1:
        raise ConfigError(f"certify takes one model, not {len(config.models)}; name its file")
    check_recordable(config)
    check_unused(out)
    if export := request.export:
        if export.suffix != ".onnx":
            raise ConfigError(f"{export}: the noisy model is an ONNX file; end --export in .onnx")
        if out.resolve().is_relative_to(export.resolve()):
            raise ConfigError(f"{export}: --out needs it as a folder; choose another --export")
        check_new_file(export, "--export")


def _open(config: Config) -> Subjects:
    """A function otherwise gets the seeds' own type, which would round and clip the noise."""
    subjects = Subjects.open(config)
    (entry,), (file,) = subjects.config.models, subjects.files
    if config.models[0].input_shapes or not file.takes_seeds:
        return subjects
    declared = tuple(_INTEGERS.sub(":float32", each) for each in entry.input_shapes or ())
    if declared == entry.input_shapes:
        return subjects
    entry = entry.model_copy(update={"input_shapes": declared})
    return Subjects.open(subjects.config.model_copy(update={"models": (entry,)}))


def _notes(subjects: Subjects, ensemble: Ensemble, labels: Labels | None) -> list[str]:
    first = subjects.window[: min(subjects.shard_size, _HEALTH_SEEDS)]
    batch = subjects.seeds.read(first.start, first.stop)
    own = None if labels is None else [labels[at] for at in batch.indices.tolist()]
    notes = health_warnings(ensemble, batch.values, own)
    if (scale := subjects.seeds.as_given.scale) != 1:
        notes.append(
            f"--sigma and the radii are in the units as read, which are {scale} times those of "
            f"{subjects.seeds.path.name}."
        )
    return notes


@dataclass
class _Job:
    subjects: Subjects
    labels: Labels | None
    voter: Voter
    settings: Certification
    manifest: Manifest
    store: Store
    listener: Listener

    def run(self) -> None:
        watch = SeedWatch(self.subjects, self.manifest.seeds_sha256)
        self._start = time.monotonic()
        self._save("running")
        try:
            for certificate in self._certificates():
                self.settings.certificates.append(certificate)
                if time.monotonic() - self._saved > _SAVE_SECONDS:
                    self._save("running")
        except KeyboardInterrupt:
            self._save("interrupted")
            raise
        except ModelError:  # a model that proves unsteady voids what it has voted for so far
            self.settings.certificates.clear()
            self._save("interrupted")
            raise
        if watch.changed():
            self.listener.note(SEEDS_CHANGED)
            update = {"seeds_changed": True, "warnings": [*self.manifest.warnings, SEEDS_CHANGED]}
            self.manifest = self.manifest.model_copy(update=update)
        self._save("seeds exhausted")

    def _certificates(self) -> Iterator[Certificate]:
        seeds, voter, window = self.subjects.seeds, self.voter, self.subjects.window
        files, earlier = seeds.space.files, voter.calls

        def show() -> None:
            total = len(window) * voter.calls_per_seed
            self.listener.progress(Progress("Running noisy copies", voter.calls - earlier, total))

        for batch in batches(seeds, window, self.subjects.shard_size):
            made = []
            for index, cause in batch.skipped:
                self.listener.note(f"Skipped {cause}")
                made.append(Certificate(seed=index, reason="the seed could not be read"))
            for index, value in zip(batch.indices.tolist(), batch.values, strict=True):
                while made and made[0].seed < index:
                    yield made.pop(0)
                certificate, file = voter.certify(index, value, show), None
                if certificate.radius or (certificate.laplace and certificate.laplace.radius):
                    file = f"seeds/{index:06d}{files.suffix}"
                    self.store.save_file(file, files.save(value))
                label = None if self.labels is None else self.labels[index]
                update = {"seed_name": seeds.name(index), "label": label, "file": file}
                yield certificate.model_copy(update=update)
            yield from made

    def _save(self, reason: StopReason) -> None:
        self._saved, made = time.monotonic(), len(self.settings.certificates)
        counts = {"seeds": made, "evaluations": self.voter.calls}
        update = {
            "command": "certify",
            "stop_reason": reason,
            "counts": self.manifest.counts.model_copy(update=counts),
            "search_seconds": round(self._saved - self._start, 3),
            "certification": self.settings,
        }
        self.store.save_manifest(self.manifest.model_copy(update=update))
