"""The steps of `backdoor`: find patches, measure and judge them, and store the best's findings."""

import time
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np

from dxonnx.audit.counts import TaskName, derive_counts
from dxonnx.audit.logged import Logged
from dxonnx.audit.provenance import CONFIG, Fingerprints, config_text, new_manifest
from dxonnx.audit.run import validate_findings
from dxonnx.audit.totals import Totals
from dxonnx.backends.device import resolve_device
from dxonnx.core.config import Config
from dxonnx.core.config.load import check_recordable
from dxonnx.core.errors import ConfigError, SeedError
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.findings import Finding
from dxonnx.core.words import brief, describe
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.registry import make_constraint, make_domain
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array
from dxonnx.search import Evaluator
from dxonnx.setup.assembly import assemble
from dxonnx.setup.classifier import only_classifier
from dxonnx.setup.health import health_warnings
from dxonnx.setup.subjects import Subjects
from dxonnx.store.backdoor import Backdoor, Trigger
from dxonnx.store.confirm import confirm
from dxonnx.store.manifest import Counts
from dxonnx.store.reader import RunFolder
from dxonnx.store.replay import check_on_cpu
from dxonnx.store.writer import Store, check_unused, new_store, write_whole
from dxonnx.tools.backdoor.measure import LEAST_LEAD, LEAST_RATE, Trial, judge, measure
from dxonnx.tools.backdoor.seeds import LEAST_SAMPLE, Half, halves, open_classes
from dxonnx.tools.backdoor.triggers import (
    FINALISTS,
    SHORTLIST,
    TriggerState,
    find_patches,
    is_large,
)
from dxonnx.tools.backdoor.triggers.patches import Size

_SIDES, _UNIT = (2, 3, 4), 28  # in pixels; they grow with seeds that are larger than the unit
_LARGE_SIDES = 2, 4  # each size takes a third of the time on photos
_OTHERWISE = ". Otherwise, dxonnx run --constraint occlusion finds patches seed by seed"
_EXAMPLES = 8
_ENOUGH_SEEDS = 50  # held out


def run_backdoor(config: Config, out: Path, size: str | None, listener: Listener) -> RunFolder:
    if len(config.models) != 2:
        raise ConfigError(
            f"backdoor needs two models, the trusted one and then the suspect, not "
            f"{len(config.models)}"
        )
    check_recordable(config)
    check_unused(out)
    listener.progress(Progress("Loading models"))
    subjects, choices = Subjects.open(config), list[str]()
    space = _images(subjects)
    sizes = _sizes(size, space)
    models = subjects.load_models()
    check_on_cpu(config, models, subjects.samples)
    ensemble = only_classifier(_by_top_class(config, models, choices), "backdoor", _OTHERWISE)
    evaluator, rng = Evaluator(space), np.random.default_rng(config.search.random_seed)
    fitted, held_out = halves(subjects, ensemble, evaluator, rng)
    width = ensemble.heads[0].decoder.width
    classes = open_classes([fitted, held_out], width)
    if reason := resolve_device(config.search.device).reason:
        listener.note(f"Using the CPU: {reason}.")
    notes = subjects.notes(models) + choices + _notes(config, ensemble, held_out)
    notes += _class_notes(ensemble, classes, width, FINALISTS if is_large(space) else SHORTLIST)
    for note in notes:
        listener.note(note)

    start, by_gradient = time.monotonic(), all(head.gradient for head in ensemble.heads)
    state = TriggerState(
        evaluator, ensemble, space, fitted.values, fitted.classes, config.search.effort, rng
    )
    found = find_patches(
        state, classes, sizes, by_gradient, lambda phase: listener.progress(Progress(phase))
    )
    patches = [each[[row]] for each in found for row in range(len(each.goals))]
    trials, values = list[Trial](), held_out.values
    for patch in patches:
        listener.progress(Progress("Measuring on held-out seeds", len(trials), len(patches)))
        trials.append(measure(state, patch, values, held_out.classes))
    judged = judge(trials, space.files.suffix)

    fingerprints = Fingerprints.of(subjects)
    manifest = new_manifest(config, [ensemble], fingerprints, notes, out, uses_gradients=True)
    with new_store(out) as store:
        write_whole(out / CONFIG, [config_text(config, out, _command(size))])
        for trigger, trial in judged:
            store.save_file(trigger.file, trigger.files(space).save(trial.patch.pixels[0]))
        counts, findings = _store_findings(store, state, held_out, *judged[0])
        backdoor = Backdoor(
            triggers=[trigger for trigger, _ in judged],
            sizes=sizes,
            classes=width,
            by_gradient=by_gradient,
            available=len(subjects.window),
            optimised_on=len(fitted.seeds),
            held_out=len(held_out.seeds),
            least_rate=LEAST_RATE,
            least_lead=LEAST_LEAD,
            examples=_varied(findings),
        )
        update = {
            "command": "backdoor",
            "stop_reason": "seeds exhausted",
            "counts": counts,
            "backdoor": backdoor,
            "search_seconds": time.monotonic() - start,
        }
        store.save_manifest(manifest.model_copy(update=update))
        validate_findings(store, subjects.files, config.search.device, listener)
    return RunFolder(out)


def _command(size: str | None) -> str:
    return "backdoor" if size is None else f"backdoor --size {''.join(size.split())}"


def _images(subjects: Subjects) -> ImageSpace:
    space = subjects.seeds.space
    if not isinstance(space, ImageSpace):
        raise SeedError(
            f"{subjects.seeds.path}: backdoor looks for a patch in images, and these are "
            f"{space.kind} seeds. dxonnx run can search them for inputs that split the models"
        )
    return space


def _sizes(asked: str | None, space: ImageSpace) -> list[Size]:
    if asked is None:
        sides, steps = np.array(space.shape[:2]), _LARGE_SIDES if is_large(space) else _SIDES
        sizes = (np.minimum(np.maximum(np.rint(sides * n / _UNIT), n), sides) for n in steps)
        return list(dict.fromkeys((int(height), int(width)) for height, width in sizes))
    try:
        spec = Spec(f":size={asked}")
        size = spec.rectangle("size", space.shape, 1)
        spec.refuse_unknown_keys()
    except ConfigError:
        rows, columns, _ = space.shape
        raise ConfigError(
            f"--size must be rows x columns, from 1x1 to the seeds' {rows}x{columns}, not {asked!r}"
        ) from None
    return [size]


def _by_top_class(config: Config, models: Sequence[Model], notes: list[str]) -> list[Ensemble]:
    """A trigger aims at one class, so of independent sigmoids the highest is the answer."""
    ensembles = assemble(config, models, notes)
    (first, *others), is_chosen = ensembles, ensembles[0].reason is not None
    if others or not is_chosen or first.rule.kind != "labels":
        return ensembles
    if any(
        head.model.outputs[head.decoder.outputs[0]].ending.squash is None for head in first.heads
    ):
        return ensembles
    notes[:] = ["Of the models' independent probabilities, the highest is taken as the class."]
    oracle = config.oracle.model_copy(update={"kind": "argmax"})
    return assemble(config.model_copy(update={"oracle": oracle}), models, notes)


def _notes(config: Config, ensemble: Ensemble, held_out: Half) -> list[str]:
    notes = [
        f"{head.name} has no gradient, so both models are searched by their scores alone, which "
        f"finds less. A float copy of it would allow the full search. The cause: "
        f"{head.no_gradient_reason}"
        for head in ensemble.heads
        if head.gradient is None
    ]
    if len(held_out.seeds) < _ENOUGH_SEEDS:
        cure = "A few hundred seeds are better."
        if len(held_out.seeds) + len(held_out.results) >= LEAST_SAMPLE // 2:
            cure = "A trusted model that is more like the suspect is better."
        notes.append(
            f"The models agree on only {len(held_out.seeds)} held-out seeds, so the intervals are "
            f"wide and a trigger may not stand out. {cure}"
        )
    if config.search.time_limit is not None:
        notes.append("[search] time_limit does not apply to backdoor; effort does.")
    return notes + health_warnings(ensemble, held_out.values, None)


def _class_notes(ensemble: Ensemble, classes: Array, width: int, kept: int) -> list[str]:
    notes = [
        f"Class {brief(describe(each, ensemble.class_names))} is not tried, because nearly all the "
        "seeds have it already. Add seeds of other classes."
        for each in np.setdiff1d(np.arange(width), classes).tolist()
    ]
    if len(classes) > kept:
        notes.append(
            f"Of the {width:,} classes, the search keeps the {kept} that a first round of patches "
            "favours most in one model alone."
        )
    return notes


def _store_findings(
    store: Store, state: TriggerState, held_out: Half, trigger: Trigger, trial: Trial
) -> tuple[Counts, list[Finding]]:
    """The folder's counts are those of the held-out seeds."""
    spec = "occlusion:size={}x{},at={}x{}".format(*trigger.size, *trigger.at)
    ensemble, constraint = state.ensemble, make_constraint(spec, make_domain(state.space, None))
    seeds = [held_out.seeds[row] for row in trial.split.tolist()]
    points = trial.patch.applied_to(held_out.values[None, trial.split])[0].astype(state.space.real)
    results = list(
        filter(None, confirm(ensemble, constraint, "trigger", seeds, points, survival=True))
    )
    logged = Logged()
    for result in (*held_out.results, *results):
        store.add(result)
        logged.add(result.record)
    logged.end_shard()
    tried = {0: len(held_out.seeds)}
    work = {"begun": tried, "searched": tried, "evaluations": state.evaluator.evaluations}
    totals = held_out.counts + Totals.model_validate(work)
    store.sync()
    store.sort_findings({ensemble.name: ensemble.oracle.unit})
    task = TaskName(spec, ensemble.name, constraint.unit, constraint.limit)
    findings = [each.record for each in results if isinstance(each.record, Finding)]
    return derive_counts(totals, logged, len(ensemble.heads), [task], seeking=True), findings


def _varied(findings: Sequence[Finding]) -> list[str]:
    """The first of each class in turn."""
    by_class: dict[str, list[str]] = {}
    for finding in findings:
        by_class.setdefault(str(finding.seed_predictions), []).append(finding.file)
    return [file for turn in zip_longest(*by_class.values()) for file in turn if file][:_EXAMPLES]
