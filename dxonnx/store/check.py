"""Run saved findings again, and say what has become of them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from dxonnx.core.errors import SeedError
from dxonnx.core.records.findings import Check, Finding, Outcome, Prediction, Status
from dxonnx.inputs.constraints.base import Constraint
from dxonnx.kinds.registry import presenter_for
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, is_broken, roles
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


@dataclass
class _Input:
    """The smallest or the strongest input of a finding, and what is known of it so far."""

    finding: Finding
    held: dict[str, bool]  # by provider
    level: Level | None = None  # one that it must still reach
    problem: str | None = None
    is_readable: bool = True
    pair: tuple[Array, Array] | None = None  # its seed and itself, if they are as recorded
    agreements: int = 0  # the providers on which the models agree
    differences: list[float] = field(default_factory=list)
    changed: list[Prediction] | None = None


def check_findings(
    folder: RunFolder,
    ensembles: dict[str, Ensemble],
    constraint: Callable[[str], Constraint],
    findings: Sequence[Finding],
    originals: bool,
) -> list[Check]:
    """The findings are of one head, whose `ensembles` are by provider."""
    by_finding = []
    for finding in findings:
        by_finding.append([_Input(finding, dict.fromkeys(ensembles, False))])
        strongest = vars(finding.strongest or finding)
        if any(value != getattr(finding, key) for key, value in strongest.items()):
            held = dict.fromkeys(ensembles, False)
            by_finding[-1].append(_Input(finding.at_strongest, held, finding.level))
    inputs, read = [each for own in by_finding for each in own], cache(folder.input)
    for each in inputs:
        _read(folder, read, constraint, each)
    intact = [each for each in inputs if each.pair]
    for provider, ensemble in ensembles.items() if intact else ():
        _judge(intact, provider, ensemble, *_run(intact, ensemble, constraint), originals)
    return [_joined(own, originals) for own in by_finding]


def _read(
    folder: RunFolder,
    read: Callable[[str], Array],
    constraint: Callable[[str], Constraint],
    each: _Input,
) -> None:
    finding = each.finding
    try:
        value = read(finding.file)
        seed = read(finding.seed_file) if finding.seed_file else folder.seed_of(finding, value)
    except SeedError as error:
        each.problem = str(error).replace(f"{folder.path.resolve()}{os.sep}", "")
        each.is_readable = False
        return
    if all(finding.constraint != own.constraint for own in folder.manifest.counts.constraints):
        each.problem = "its constraint is not one of the run's"
    elif constraint(finding.constraint).measure(seed, value, finding.parameters) is None:
        each.problem = "the file does not lie within its constraint of the seed"
    elif folder.space.moves(seed, value) != finding.columns:
        each.problem = "the file does not differ from the seed as recorded"
    else:
        each.pair = seed, value


def _run(
    inputs: Sequence[_Input], ensemble: Ensemble, constraint: Callable[[str], Constraint]
) -> tuple[Answers, Answers | None]:
    """The untouched files' answers on the inputs and, where they count, on their seeds."""
    seeds, values = zip(*(each.pair for each in inputs if each.pair), strict=True)
    if not ensemble.uses_seeds:
        return ensemble.verdict(np.stack(values)), None
    _, first, places = np.unique(list(map(id, seeds)), return_index=True, return_inverse=True)
    on_seeds = ensemble.verdict(np.stack([seeds[at] for at in first]))[:, places]
    for at, each in enumerate(inputs):
        if (points := np.array([each.finding.parameters])).size:
            motion = constraint(each.finding.constraint).motion(points)
            on_seeds[:, at : at + 1] = ensemble.moved(on_seeds[:, at : at + 1], motion)
    return ensemble.verdict(np.stack(values), on_seeds), on_seeds


def _judge(
    inputs: Sequence[_Input],
    provider: str,
    ensemble: Ensemble,
    answers: Answers,
    on_seeds: Answers | None,
    originals: bool,
) -> None:
    broken = is_broken(answers)
    for row in np.flatnonzero(broken.any(axis=0)).tolist():
        name = ensemble.participants[int(broken[:, row].argmax())].name
        inputs[row].problem = f"a model returns NaN or infinity: {name}"
    if not len(rows := np.flatnonzero(~broken.any(axis=0))):
        return
    answers, on_seeds = answers[:, rows], None if on_seeds is None else on_seeds[:, rows]
    presenter, count = presenter_for(ensemble.oracle), len(ensemble.heads)
    judgement = ensemble.oracle.judge(answers, on_seeds)
    clears = judgement.clears(ensemble.min_margin)
    close, agree, otherwise = _ONE_MODEL if count == 1 else _SEVERAL_MODELS
    for at, account in enumerate(presenter.accounts(answers, on_seeds)):
        each, own, margin = inputs[rows[at]], answers[:count, at], judgement.margin[at]
        if (difference := presenter.score_difference(each.finding, own)) is not None:
            each.differences.append(difference)
        whole = predictions = account["predictions"][:count]
        if presenter.needs_file(answers):  # a changed answer is listed whole
            arrays = {role: own[role] for role in roles(own)}
            whole = presenter.in_full(arrays).get("predictions", predictions)
        if each.finding.predictions not in (predictions, whole):
            each.changed = whole
        if not judgement.differ[at]:
            each.problem, each.agreements = each.problem or agree, each.agreements + 1
        elif not clears[at]:
            each.problem = close
        elif originals and not presenter.as_recorded(each.finding, predictions):
            each.problem = otherwise
        elif originals and each.level and not _reaches(ensemble.oracle, margin, each.level):
            each.problem = f"its margin is {margin:.3g}, which is not {each.level} as recorded"
        else:
            each.held[provider] = True


def _joined(inputs: Sequence[_Input], originals: bool) -> Check:
    """With the original models a finding holds if both its inputs do. With replacements it is
    fixed if both are, and so holds while either does."""
    first = inputs[0]
    held = {provider: all(each.held[provider] for each in inputs) for provider in first.held}
    if damaged := [each for each in inputs if not each.pair]:
        decisive = damaged[0]
    elif originals:
        decisive = min(inputs, key=lambda each: sum(each.held.values()))
    else:
        decisive = max(inputs, key=lambda each: (sum(each.held.values()), -each.agreements))
        held = decisive.held
    status: Status = "failed"
    outcome: Outcome = "not checkable"
    if any(held.values()):
        status, outcome = "held" if all(held.values()) else "one provider only", "holds"
    elif decisive.is_readable and originals:
        outcome = "not reproduced"
    elif decisive.agreements == len(held) > 0:  # NaN, a tie or an edited file shows no fix
        outcome = "fixed"
    problem = decisive.problem
    if problem and decisive is not first:
        problem = f"its strongest input: {problem}"
    return Check(
        seed=first.finding.seed,
        constraint=first.finding.constraint,
        file=first.finding.file,
        status=status,
        outcome=outcome,
        held=held,
        score_difference=max((d for each in inputs for d in each.differences), default=None),
        predictions=first.changed,
        problem=problem,
    )


def _reaches(oracle: Oracle, margin: float, level: Level) -> bool:
    """With some room, since another machine rounds in another way."""
    return LEVELS.index(oracle.level(margin * _LEVEL_ROOM)) >= LEVELS.index(level)
