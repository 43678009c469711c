"""Check a run folder again, with its own models or with their replacements."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from dxonnx.backends.device import resolve_device
from dxonnx.core.config import Device
from dxonnx.core.errors import ModelError, RunFolderError
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.comparison import UNCHANGED, UNLOADED
from dxonnx.core.records.findings import Check, Finding, NonFinite, Outcome
from dxonnx.model.model import providers_of
from dxonnx.store.encoders import audited_encoder
from dxonnx.store.locate import DamagedModelError, Located, locate_models
from dxonnx.store.manifest import Manifest
from dxonnx.store.other_inputs import check_nonfinite, check_worst_seed
from dxonnx.store.reader import VERIFICATION, RunFolder
from dxonnx.store.replay import cross_validate, reload_ensembles
from dxonnx.store.writer import write_whole


@dataclass(frozen=True)
class Verification:
    """The outcome of running a folder's saved inputs again."""

    checks: list[Check]
    replaced: list[str]  # the names of the models that other files stood in for
    problems: list[str]  # what is wrong apart from single findings, such as a changed model
    notes: list[str] = field(default_factory=list)  # what this folder gives no way to check
    searched: bool = True  # false for a comparison, which has worst seeds and no findings
    finished: bool = True  # whether the command that made the folder came to its end

    @property
    def providers(self) -> list[str]:
        """Those that really ran."""
        return list(dict.fromkeys(provider for check in self.checks for provider in check.held))

    @property
    def ok(self) -> bool:
        """Whether something was run again, and all of it reproduces."""
        statuses = {check.status for check in self.checks}
        return bool(statuses) and "failed" not in statuses and not self.problems

    def count(self, outcome: Outcome) -> int:
        return sum(check.outcome == outcome for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        checks = [check.model_dump(mode="json") for check in self.checks]
        counts = {outcome.replace(" ", "_"): self.count(outcome) for outcome in get_args(Outcome)}
        fields = {key: value for key, value in vars(self).items() if key != "searched"}
        return {
            "ok": self.ok,
            "counts": counts,
            "providers": self.providers,
            **fields,
            "checks": checks,
        }


def verify_run(
    path: Path, given: Sequence[str], device: Device, listener: Listener
) -> Verification:
    folder = RunFolder(path)
    manifest = folder.manifest
    if reason := resolve_device(device).reason:
        listener.note(f"Using the CPU: {reason}.")
    listener.progress(Progress("Loading models"))
    try:
        models = locate_models(folder, given)
        for model, entry in zip(models, folder.config.models, strict=True):
            audited_encoder(model, entry, folder.space)
    except DamagedModelError as error:
        return Verification([], [], [str(error)], finished=manifest.is_finished)
    changed = [
        f"{model.file.path} has changed: its SHA-256 is {model.file.fingerprint[:12]}…, and the "
        f"run's was {model.entry.sha256[:12]}…. To try it as a new release, name it after the run "
        "folder."
        for model in models
        if not model.original and not model.named
    ]
    if changed:
        return Verification([], [], changed, finished=manifest.is_finished)

    if manifest.certification:
        return _verify_certificates(folder, models, device, listener)
    searched = manifest.command != "compare"
    checks = _check_findings(folder, models, device, listener) if searched else []
    checks += _check_others(folder, models, device, listener)
    problems, notes = _missing(manifest, checks), _unchecked(folder)
    if not manifest.is_finished and searched:  # each finding stands by itself
        notes.append(
            "The run is unfinished, so these are only the inputs that it had saved. "
            "dxonnx run --resume completes it."
        )
    elif not manifest.is_finished:
        problems.append("The comparison is unfinished, so it has no result. Make it again.")
    if not checks and not problems:
        lacks = "finding" if searched else "seed on which the models are apart"
        problems.append(
            f"Nothing was checked: the folder holds no {lacks}, and no input that gave NaN. "
            f"To test the models again, repeat dxonnx {manifest.command}."
        )
    replaced = [model.entry.name for model in models if not model.original]
    return Verification(checks, replaced, problems, notes, searched, manifest.is_finished)


def _verify_certificates(
    folder: RunFolder, models: Sequence[Located], device: Device, listener: Listener
) -> Verification:
    from dxonnx.audit.certificates.check import check_certificates  # which no other folder needs

    checks = check_certificates(folder, models, device, listener)
    finished = folder.manifest.is_finished
    problems = [] if checks else ["Nothing was checked: the folder holds no certificate."]
    notes = [] if finished else ["dxonnx certify did not finish, so some seeds have no result."]
    return Verification(checks, [], problems, notes, finished=finished)


def _check_findings(
    folder: RunFolder, models: Sequence[Located], device: Device, listener: Listener
) -> list[Check]:
    """The result for the run's own models is saved in the folder."""
    expected = folder.manifest.counts.findings
    validation = cross_validate(
        folder,
        models,
        device,
        lambda done: listener.progress(Progress("Verifying", done, max(done, expected))),
    )
    if all(model.original for model in models):
        then, now = folder.manifest.environment, validation.environment
        if validation.counts.failed and then.get("cpu_flags") != now["cpu_flags"]:
            listener.note(
                f"The run was made on another kind of CPU ({then.get('cpu')!s:.60}), "
                "and the results of int8 models depend on it."
            )
        try:
            write_whole(folder.path / VERIFICATION, [validation.model_dump_json().encode()])
        except RunFolderError:
            listener.note(f"{folder.path} cannot be written to, so this result is not saved in it.")
    return list(validation.checks)


def _check_others(
    folder: RunFolder, models: Sequence[Located], device: Device, listener: Listener
) -> list[Check]:
    """The worst seeds and other faults of a comparison, and the inputs that gave NaN."""
    comparison, records = folder.manifest.comparison, list(folder.records(NonFinite))
    worst = [
        (pair, each) for pair in (comparison.pairs if comparison else ()) for each in pair.worst
    ]
    faults = comparison.faults if comparison else []
    if not (worst or faults or records):
        return []
    failing = _still_unloaded(folder, models, device)
    ensembles = reload_ensembles(folder, _without(folder, models, failing), device)
    checks = [check_worst_seed(folder, models, ensembles, *each) for each in worst]
    provider = providers_of(ensembles[0].models)
    for fault in (each for each in faults if each.candidate in failing):
        place = fault.seed, UNCHANGED, fault.files[0]
        checks.append(Check.on_one_provider("fault", *place, provider, "holds", None))
    faults = [each for each in faults if each.candidate not in failing]
    if faults:
        from dxonnx.audit.compare.faults import check_fault  # which loads all of `compare`

        checks += [check_fault(folder, models, ensembles[0].models, each) for each in faults]
    for done, record in enumerate(records):
        listener.progress(Progress("Verifying inputs that gave NaN", done, len(records)))
        checks.append(check_nonfinite(folder, models, ensembles, record))
    return checks


def _still_unloaded(folder: RunFolder, models: Sequence[Located], device: Device) -> list[int]:
    """The candidates that a comparison could not load, and that cannot be loaded now either."""
    pairs = folder.manifest.comparison.pairs if folder.manifest.comparison else []
    unloaded = {pair.candidate for pair in pairs if (pair.fault or "").startswith(UNLOADED)}
    failing = []
    for at in sorted(unloaded):
        try:
            reload_ensembles(folder, _without(folder, models, unloaded - {at}), device)
        except ModelError:
            failing.append(at)
    return failing


def _without(folder: RunFolder, models: Sequence[Located], left: Collection[int]) -> list[Located]:
    """The reference's file keeps the place of each of these, as it did in the comparison."""
    comparison = folder.manifest.comparison
    file = models[(comparison and comparison.reference) or 0].file
    return [replace(each, file=file) if at in left else each for at, each in enumerate(models)]


def _missing(manifest: Manifest, checks: Sequence[Check]) -> list[str]:
    """The logs that hold less than run.json counts. After a crash, either may be ahead."""
    if manifest.stop_reason == "running":
        return []
    problems, counts = [], manifest.counts
    if (held := len({each.file for each in checks if each.kind == "finding"})) < counts.findings:
        problems.append(f"{Finding.log} holds {held} of the run's {counts.findings} findings.")
    if (held := sum(each.kind == "nonfinite input" for each in checks)) < counts.nonfinite:
        problems.append(f"{NonFinite.log} holds {held} of the run's {counts.nonfinite} inputs.")
    return problems


def _unchecked(folder: RunFolder) -> list[str]:
    seedless = sum(
        bool(each.columns) and each.seed_file is None and each.seed_row is None
        for each in folder.records(Finding)
    )
    if not seedless:
        return []
    return [
        f"The folder lacks the seed row of {seedless:,} of its findings. "
        "Only the columns recorded as changed were checked against the constraint; an edit to "
        "any other column, frozen or not, cannot be checked. Repeat the audit to store the rows."
    ]
