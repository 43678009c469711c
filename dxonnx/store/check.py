"""Run one saved finding again, and say what has become of it."""

import os
from collections.abc import Callable
from functools import cache

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.core.records.findings import Check, Finding, Outcome, Status
from dxonnx.inputs.constraints.base import Constraint
from dxonnx.kinds.registry import presenter_for
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Array, is_broken, roles
from dxonnx.portable.oracles.base import LEVELS, Level, Oracle
from dxonnx.store.reader import RunFolder

_LEVEL_ROOM = 1.25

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


def check_finding(
    folder: RunFolder,
    ensembles: dict[str, Ensemble],
    constraint: Callable[[str], Constraint],
    finding: Finding,
    originals: bool,
) -> Check:
    """`ensembles` are by provider. With the original models a finding holds if both its inputs do.
    With replacements it is fixed if both are, and so holds while either does."""
    read = cache(folder.input)  # the two inputs share their seed
    first, first_intact = _check_input(folder, read, ensembles, constraint, finding, originals)
    strongest = finding.at_strongest
    if strongest.model_copy(update={"strongest": finding.strongest}) == finding:
        return first
    second, intact = _check_input(
        folder, read, ensembles, constraint, strongest, originals, finding.level
    )
    if second.problem:
        second = second.model_copy(update={"problem": f"its strongest input: {second.problem}"})
    checks = [first, second]
    held = {provider: all(each.held[provider] for each in checks) for provider in ensembles}
    if not (first_intact and intact):
        decisive = second if first_intact else first
    elif originals:
        decisive = min(checks, key=lambda each: sum(each.held.values()))
    else:
        decisive = max(checks, key=lambda each: (sum(each.held.values()), each.outcome != "fixed"))
        held = decisive.held
    differences = [each.score_difference for each in checks if each.score_difference is not None]
    merged: dict[str, object] = {"held": held, "score_difference": max(differences, default=None)}
    if any(decisive.held.values()) and not any(held.values()):  # each holds on another provider
        merged |= {"status": "failed", "outcome": "not reproduced"}
    return decisive.model_copy(
        update=merged | {"file": first.file, "predictions": first.predictions}
    )


def _read(
    folder: RunFolder,
    read: Callable[[str], Array],
    constraint: Callable[[str], Constraint],
    finding: Finding,
) -> tuple[Array, Array, str | None]:
    """A finding's seed and input, and why they are not what its record says, if they are not."""
    value, problem = read(finding.file), None
    seed = read(finding.seed_file) if finding.seed_file else folder.seed_of(finding, value)
    if all(finding.constraint != each.constraint for each in folder.manifest.counts.constraints):
        problem = "its constraint is not one of the run's"
    elif constraint(finding.constraint).measure(seed, value, finding.parameters) is None:
        problem = "the file does not lie within its constraint of the seed"
    elif folder.space.moves(seed, value) != finding.columns:
        problem = "the file does not differ from the seed as recorded"
    return seed, value, problem


def _check_input(
    folder: RunFolder,
    read: Callable[[str], Array],
    ensembles: dict[str, Ensemble],
    constraint: Callable[[str], Constraint],
    finding: Finding,
    originals: bool,
    level: Level | None = None,
) -> tuple[Check, bool]:
    """Also returns whether the file is intact. `level` is one that the input must still reach."""
    held, differences = dict.fromkeys(ensembles, False), []
    changed, readable, agreements = None, True, 0
    try:
        seed, value, problem = _read(folder, read, constraint, finding)
    except SeedError as error:
        problem, readable = str(error).replace(f"{folder.path.resolve()}{os.sep}", ""), False
    intact = problem is None
    for provider, ensemble in ensembles.items() if intact else ():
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
        if presenter.needs_file(answers):  # a changed answer is listed whole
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
        elif originals and level and not _reaches(ensemble.oracle, judgement.margin[0], level):
            problem = f"its margin is {judgement.margin[0]:.3g}, which is not {level} as recorded"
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
    check = Check(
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
    return check, intact


def _reaches(oracle: Oracle, margin: float, level: Level) -> bool:
    """With some room, since another machine rounds in another way."""
    return LEVELS.index(oracle.level(margin * _LEVEL_ROOM)) >= LEVELS.index(level)
