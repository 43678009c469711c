"""Check a run folder again, with its own models or with their replacements."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from dxonnx.config import Device
from dxonnx.errors import RunFolderError
from dxonnx.findings.locate import DamagedModelError, locate_models
from dxonnx.findings.replay import cross_validate
from dxonnx.findings.text_files import audited_encoder
from dxonnx.findings.worst_seeds import check_worst_seeds
from dxonnx.progress import Listener, Progress
from dxonnx.run_folder import VERIFICATION, Check, Finding, RunFolder, write_whole
from dxonnx.run_folder.records import Outcome
from dxonnx.runtime import resolve_device


@dataclass(frozen=True)
class Verification:
    """The outcome of running a folder's findings again."""

    providers: list[str]  # those that really ran
    checks: list[Check]
    replaced: list[str]  # the names of the models that other files stood in for
    problems: list[str]  # what is wrong apart from single findings, such as a changed model
    notes: list[str] = field(default_factory=list)  # what this folder gives no way to check
    searched: bool = True  # if not, `checks` are of the worst seeds of a comparison

    @property
    def ok(self) -> bool:
        """Whether every finding reproduces."""
        return not self.problems and all(check.status != "failed" for check in self.checks)

    def count(self, outcome: Outcome) -> int:
        return sum(check.outcome == outcome for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        checks = [check.model_dump(mode="json") for check in self.checks]
        counts = {outcome.replace(" ", "_"): self.count(outcome) for outcome in get_args(Outcome)}
        fields = {key: value for key, value in vars(self).items() if key != "searched"}
        return {"ok": self.ok, "counts": counts, **fields, "checks": checks}


def verify_run(
    path: Path, given: Sequence[str], device: Device, listener: Listener
) -> Verification:
    folder = RunFolder(path)
    if reason := resolve_device(device).reason:
        listener.note(f"Using the CPU: {reason}.")
    listener.progress(Progress("Loading models"))
    try:
        models = locate_models(folder, given)
        for model, entry in zip(models, folder.config.models, strict=True):
            audited_encoder(model, entry)
    except DamagedModelError as error:
        return Verification([], [], [], [str(error)])
    changed = [
        f"{model.file.path} has changed: its SHA-256 is {model.file.sha256[:12]}…, and the run's "
        f"was {model.entry.sha256[:12]}…. To try it as a new release, name it after the run folder."
        for model in models
        if not model.original and not model.named
    ]
    if changed:
        return Verification([], [], [], changed)

    replaced = [model.entry.name for model in models if not model.original]
    if folder.manifest.command == "compare":
        return Verification(
            *check_worst_seeds(folder, models, device), replaced, [], searched=False
        )
    expected = folder.manifest.counts.findings
    validation = cross_validate(
        folder,
        models,
        device,
        lambda done: listener.progress(Progress("Verifying", done, max(done, expected))),
    )
    problems, stored = [], len({check.file for check in validation.checks})
    if folder.manifest.stop_reason != "running" and stored < expected:
        problems.append(f"findings.jsonl holds {stored} of the run's {expected} findings.")
    if not replaced:
        then, now = folder.manifest.environment, validation.environment
        if validation.counts.failed and then.get("cpu_flags") != now["cpu_flags"]:
            listener.note(
                f"The run was made on another kind of CPU ({then.get('cpu')!s:.60}), "
                "and the results of int8 models depend on it."
            )
        try:
            write_whole(path / VERIFICATION, [validation.model_dump_json().encode()])
        except RunFolderError:
            listener.note(f"{path} cannot be written to, so this result is not saved in it.")
    providers = validation.counts.providers
    return Verification(providers, validation.checks, replaced, problems, _unchecked(folder))


def _unchecked(folder: RunFolder) -> list[str]:
    seedless = sum(not each.has_seed and bool(each.columns) for each in folder.records(Finding))
    if not seedless:
        return []
    return [
        f"The folder lacks the seed row of {seedless:,} of its findings, as those of release 0.1.0 "
        "do. Only the columns recorded as changed were checked against the constraint; an edit to "
        "any other column, frozen or not, cannot be checked. Repeat the audit to store the rows."
    ]
