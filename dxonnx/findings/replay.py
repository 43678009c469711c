"""Cross-validation: run every saved finding again, from its file, in fresh sessions."""

import os
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache

import numpy as np

from dxonnx.config import Device
from dxonnx.constraints import Constraint, make_constraint, make_domain
from dxonnx.errors import SeedError
from dxonnx.findings.locate import Located
from dxonnx.findings.text_files import audited_encoder
from dxonnx.model import Ensemble, Recorded, load_models, providers_of, reassemble
from dxonnx.presenters import presenter_for
from dxonnx.run_folder.manifest import Manifest, Validation, ValidationCounts
from dxonnx.run_folder.reader import RunFolder
from dxonnx.run_folder.records import Check, Finding, Outcome, Status
from dxonnx.runtime import environment, resolve_device
from dxonnx.types import Array, is_broken, roles

_SAMPLES = 4

# Why a finding no longer holds.
_SEVERAL_MODELS = (
    "the models differ by less than the margin",
    "the models agree",
    "the models disagree, but not as recorded",
)
_ONE_MODEL = (
    "the answer moves by less than the margin",
    "the model keeps its answer on the seed",
    "the answer changes, but not as recorded",
)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def recorded_heads(manifest: Manifest, originals: Sequence[bool] = ()) -> list[Recorded]:
    """How a run compared each head. `originals` says which models are still the same files."""
    kept = originals or [True] * len(manifest.models)
    return [
        Recorded(
            head.name,
            head.rule,
            head.min_margin,
            head.class_names,
            head.outputs,
            [decoder if same else None for decoder, same in zip(head.decoders, kept, strict=True)],
        )
        for head in manifest.heads
    ]


def reload_ensembles(
    folder: RunFolder, models: Sequence[Located], device: Device
) -> list[Ensemble]:
    """The run's models, with their outputs read as the run read them."""
    config, manifest = folder.config, folder.manifest
    entries = tuple(
        entry.model_copy(update={"path": model.file.path, "name": model.entry.name})
        for entry, model in zip(config.models, models, strict=True)
    )
    search = config.search.model_copy(update={"device": device})
    config = config.model_copy(update={"models": entries, "search": search})
    samples = np.stack(_samples(folder) or [folder.space.blank()])
    files = [model.file for model in models]
    encoders = list(map(audited_encoder, models, entries))
    loaded = load_models(config, files, folder.space, samples, manifest.reads_metadata, encoders)
    return reassemble(loaded, recorded_heads(manifest, [model.original for model in models]))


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
    ensembles = {
        providers_of(heads[0].models): {ensemble.name: ensemble for ensemble in heads}
        for heads in (reload_ensembles(folder, models, each) for each in devices)
    }
    domain = cache(lambda: make_domain(folder.space, folder.config.features))
    constraint = cache(lambda spec: make_constraint(spec, domain()))
    originals = all(model.original for model in models)
    checks = []
    for finding in folder.records(Finding):
        own = {provider: heads[finding.head] for provider, heads in ensembles.items()}
        checks.append(_check(folder, own, constraint, finding, originals))
        if on_progress:
            on_progress(len(checks))
    statuses = [check.status for check in checks]
    counts = ValidationCounts(
        providers=list(ensembles),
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
) -> tuple[Array, Array, str | None]:
    """A finding's seed and input, and why they are not what its record says, if they are not."""
    value = folder.input(finding.file)
    seed, problem = folder.seed_of(finding, value), None
    if all(finding.constraint != each.constraint for each in folder.manifest.counts.constraints):
        problem = "its constraint is not one of the run's"
    elif constraint(finding.constraint).measure(seed, value, finding.parameters) is None:
        problem = "the file does not lie within its constraint of the seed"
    elif folder.space.moves(seed, value) != finding.columns:
        problem = "the file does not differ from the seed as recorded"
    return seed, value, problem


def _check(
    folder: RunFolder,
    ensembles: dict[str, Ensemble],
    constraint: Callable[[str], Constraint],
    finding: Finding,
    originals: bool,
) -> Check:
    held, differences = dict.fromkeys(ensembles, False), []
    changed, readable, agreements = None, True, 0
    try:
        seed, value, problem = _read(folder, constraint, finding)
    except SeedError as error:
        problem, readable = str(error).replace(f"{folder.path.resolve()}{os.sep}", ""), False
    for provider, ensemble in ensembles.items() if problem is None else ():
        on_seed = None
        if ensemble.uses_seeds:
            points = np.array([finding.parameters])
            motion = constraint(finding.constraint).motion(points) if points.size else None
            on_seed = ensemble.moved(ensemble.verdict(seed[None]), motion)
        answers, count = ensemble.verdict(value[None], on_seed), len(ensemble.heads)
        if broken := np.flatnonzero(is_broken(answers)).tolist():
            problem = f"a model returns NaN or infinity: {ensemble.participants[broken[0]].name}"
            continue
        presenter = presenter_for(ensemble.oracle)
        if (difference := presenter.score_difference(finding, answers[:count, 0])) is not None:
            differences.append(difference)
        predictions = presenter.accounts(answers, on_seed)[0]["predictions"][:count]
        whole = predictions
        if presenter.needs_file(answers):  # release 0.1.0 recorded these whole, and listed them so
            arrays = {role: answers[role][:count, 0] for role in roles(answers)}
            whole = presenter.in_full(arrays).get("predictions", predictions)
        changed = changed if finding.predictions in (predictions, whole) else whole
        judgement = ensemble.oracle.judge(answers, on_seed)
        close, agree, otherwise = _ONE_MODEL if count == 1 else _SEVERAL_MODELS
        if not judgement.clears(ensemble.min_margin)[0]:
            if judgement.differ[0]:
                problem = close
            else:
                problem, agreements = problem or agree, agreements + 1
        elif originals and not presenter.as_recorded(finding, predictions):
            problem = otherwise
        else:
            held[provider] = True
    status: Status = "failed"
    outcome: Outcome = "not checkable"
    if any(held.values()):
        status, outcome = "held" if all(held.values()) else "one provider only", "holds"
    elif readable and originals:
        outcome = "not reproduced"
    elif agreements == len(ensembles) > 0:  # NaN, a tie or an edited file shows no fix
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
