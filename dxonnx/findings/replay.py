"""Cross-validation: run every saved finding again, from its file, in fresh sessions."""

import os
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache

import numpy as np

from dxonnx.backends import environment, resolve_device
from dxonnx.config import Device
from dxonnx.constraints import Constraint, Domain, make_constraint
from dxonnx.errors import SeedError
from dxonnx.findings.folder import RunFolder
from dxonnx.findings.locate import Located
from dxonnx.findings.manifest import Validation, ValidationCounts
from dxonnx.findings.panel import Panel
from dxonnx.findings.records import Check, Finding, Outcome, Status
from dxonnx.inputs import Array

_SAMPLES = 4


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def reload_panel(folder: RunFolder, models: Sequence[Located], device: Device) -> Panel:
    """The run's models, with their outputs read as the run read them."""
    config, entries = folder.config, []
    for entry, model in zip(config.models, models, strict=True):
        update = {"path": model.file.path, "name": model.entry.name}
        entries.append(entry.model_copy(update=update))
    search = config.search.model_copy(update={"device": device})
    config = config.model_copy(update={"models": tuple(entries), "search": search})
    samples = np.stack(_samples(folder) or [folder.space.snap(np.zeros(folder.space.shape))])
    files = [model.file for model in models]
    heads = [model.entry.head if model.original else None for model in models]
    panel = Panel.load(config, files, folder.space, samples, heads, folder.manifest.class_names)
    panel.check_comparable()
    return panel


def cross_validate(
    folder: RunFolder,
    models: Sequence[Located],
    device: Device,
    on_progress: Callable[[int], None] | None = None,
) -> Validation:
    """On the CPU, and on CUDA as well where `device` comes to that."""
    devices: list[Device] = ["cpu"] if resolve_device(device).name == "cpu" else ["cpu", "cuda"]
    if not _samples(folder) and any(folder.records(Finding)):
        devices = []  # there is nothing to run, and no file bears out the recorded shape
    panels = {panel.provider: panel for panel in (reload_panel(folder, models, d) for d in devices)}
    domain = cache(lambda: Domain(folder.space, folder.config.features))
    constraint = cache(lambda spec: make_constraint(spec, domain()))
    originals = all(model.original for model in models)
    checks = []
    for finding in folder.records(Finding):
        checks.append(_check(folder, panels, constraint, finding, originals))
        if on_progress:
            on_progress(len(checks))
    statuses = [check.status for check in checks]
    counts = ValidationCounts(
        providers=list(panels),
        held=statuses.count("held"),
        one_provider_only=statuses.count("one provider only"),
        failed=statuses.count("failed"),
        score_difference=max((check.score_difference or 0 for check in checks), default=0),
    )
    return Validation(time=now(), environment=environment(), counts=counts, checks=checks)


def _samples(folder: RunFolder) -> list[Array]:
    samples = []
    for finding in folder.records(Finding):
        try:
            samples.append(folder.input(finding.file))
        except SeedError:
            continue  # its own check reports it
        if len(samples) == _SAMPLES:
            break
    return samples


def _read(
    folder: RunFolder, constraint: Callable[[str], Constraint], finding: Finding
) -> tuple[Array, str | None]:
    """A finding's input, and why that is not what its record says, if it is not."""
    value = folder.input(finding.file)
    seed = folder.seed_of(finding, value)
    if all(finding.constraint != each.constraint for each in folder.manifest.counts.constraints):
        return value, "its constraint is not one of the run's"
    if constraint(finding.constraint).measure(seed, value, finding.parameters) is None:
        return value, "the file does not lie within its constraint of the seed"
    if folder.space.kind == "table":
        moves = [(at, seed[at], value[at]) for at in np.flatnonzero(value != seed).tolist()]
        if moves != finding.columns:
            return value, "the file does not differ from the seed as recorded"
    return value, None


def _check(
    folder: RunFolder,
    panels: dict[str, Panel],
    constraint: Callable[[str], Constraint],
    finding: Finding,
    originals: bool,
) -> Check:
    held, differences = dict.fromkeys(panels, False), []
    changed, readable, agreements = None, True, 0
    try:
        value, problem = _read(folder, constraint, finding)
    except SeedError as error:
        problem, readable = str(error).replace(f"{folder.path.resolve()}{os.sep}", ""), False
    for provider, panel in panels.items() if problem is None else ():
        scores = panel.verdict(value[None])
        if broken := np.flatnonzero(np.isnan(scores).any(axis=(1, 2))).tolist():
            problem = f"a model returns NaN or infinity: {panel.models[broken[0]].name}"
            continue
        if (
            finding.outputs
            and finding.scores
            and all(0 <= at < scores.shape[2] for at in finding.outputs)
        ):
            differences.append(float(np.abs(scores[:, 0, finding.outputs] - finding.scores).max()))
        predictions = panel.oracle.predictions(scores)[:, 0].tolist()
        same = predictions == finding.predictions
        changed = changed if same else predictions
        if not panel.disagree(scores)[0]:
            if panel.oracle.differ(scores)[0]:
                problem = "the models differ by less than the margin"
            else:
                problem, agreements = problem or "the models agree", agreements + 1
        elif originals and panel.oracle.classifier and not same:
            problem = "the models disagree, but not as recorded"
        else:
            held[provider] = True
    status: Status = "failed"
    outcome: Outcome = "not checkable"
    if any(held.values()):
        status, outcome = "held" if all(held.values()) else "one provider only", "holds"
    elif readable and originals:
        outcome = "not reproduced"
    elif agreements == len(panels) > 0:  # NaN, a tie or an edited file shows no fix
        outcome = "fixed"
    return Check(
        seed=finding.seed,
        constraint=finding.constraint,
        file=finding.file,
        status=status,
        outcome=outcome,
        held=held,
        score_difference=max(differences, default=None),
        predictions=changed,
        problem=problem,
    )
