"""Look for the training samples that taught a suspect model to differ from a trusted one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from dxonnx.core.destinations import staged
from dxonnx.core.errors import ConfigError, RunFolderError, SeedError
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.findings import Finding
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.registry import INPUTS
from dxonnx.portable.arrays import stack
from dxonnx.store.backdoor import SUSPECT, TRUSTED, Backdoor
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import check_unused
from dxonnx.tools.repair.case import Case, Data, DataFiles, rows_per_batch
from dxonnx.tools.repair.contact_sheet import write_sheet
from dxonnx.tools.repair.listing import Entry, write_csv
from dxonnx.tools.repair.ranking import Lead, by_rejection, by_similarity
from dxonnx.tools.repair.scope import Scope
from dxonnx.tools.repair.trigger import by_trigger

Method = Literal["rejected", "similarity", "trigger"]

_LISTING, _SHEET = "samples.csv", "samples.png"
_SHOWN_GROUPS, _SHOWN_PAIRS = 10, 4
_TITLES = {
    "rejected": "Training samples whose label the trusted model rejects, the firmest first",
    "similarity": "Training samples (left), each with the finding that it is most like (right)",
    "trigger": "Training samples that carry the trigger, the most effective first",
}


@dataclass(frozen=True)
class Question:
    train: DataFiles
    trusted: str | None = None  # with two models, either one implies the other
    suspect: str | None = None
    method: Method | None = None  # None: "trigger" for a suspicious model, else "rejected"
    classes: tuple[str, str] | None = None  # the trusted model's, and the label or the suspect's


@dataclass(frozen=True)
class Group:
    """Listed samples that have the same label, and the same other class from the trusted model."""

    label: str
    trusted: str
    samples: int


@dataclass(frozen=True)
class Tracing:
    method: Method
    trusted: str
    suspect: str
    samples: int  # in the training data
    findings: int | None  # those that the samples were compared with
    listed: int
    groups: list[Group]  # the largest
    csv: str
    sheet: str | None  # only images have one


def trace_samples(
    run: Path, given: Sequence[str], out: Path, question: Question, listener: Listener
) -> Tracing:
    check_unused(out)
    scope = Scope.of(RunFolder(run), listener)
    if len(scope.folder.manifest.models) == 1:
        raise RunFolderError(
            f"{run}: has one model, and tracing needs a trusted one beside the suspect. Run the "
            "audit again with both"
        )
    case, target = Case.open(scope, given, "auto", listener), scope.target
    pair = _pair(case, question)
    trusted, suspect = (case.ensemble.heads[at] for at in pair)
    classes = [target.class_of(each, case.width) for each in question.classes or ()]
    data = case.open_data(question.train)
    backdoor = _backdoor(case, pair, question.method)
    method, findings = "trigger" if backdoor else _method(data, question.method, listener), []
    if backdoor:
        leads = by_trigger(case, data, backdoor)
    elif method == "rejected":
        batches = data.stream("Checking labels", listener)
        leads = by_rejection(batches, data.labels, trusted, target)
    else:
        findings = _findings(case, pair, classes)
        leads = _compare(case, data, pair, findings)
    entries = _entries(case, data, pair, leads, findings)
    if method != "similarity" and classes:
        entries = [entry for entry in entries if [entry.trusted, entry.label] == classes]
    space = case.folder.space
    images = space if entries and isinstance(space, ImageSpace) else None
    with staged(out / _LISTING) as draft:
        write_csv(draft, entries, scope.presenter)
        if images:
            write_sheet(
                draft.with_name(_SHEET), _TITLES[method], entries, data.source, scope, images
            )
    return Tracing(
        method,
        trusted.name,
        suspect.name,
        len(data.source),
        len(findings) or None,
        len(entries),
        _groups(case, entries) if target.groups else [],
        str(out / _LISTING),
        str(out / _SHEET) if images else None,
    )


def _pair(case: Case, question: Question) -> list[int]:
    """The trusted and the suspect model."""
    names = [model.name for model in case.ensemble.models]
    flags = {"--trusted": question.trusted, "--suspect": question.suspect}
    given = {flag: case.position(name, flag) for flag, name in flags.items() if name is not None}
    if not given and case.folder.manifest.backdoor:
        return [TRUSTED, SUSPECT]
    if len(given) == 1 and len(names) == 2:
        (other,) = given.values()
        return [given.get(flag, 1 - other) for flag in flags]
    if len(set(given.values())) < 2:
        raise ConfigError(
            f"{case.folder.path}: give --trusted and --suspect, as two different models of the "
            f"run, which has {', '.join(names)}"
        )
    return list(given.values())


def _backdoor(case: Case, pair: list[int], asked: Method | None) -> Backdoor | None:
    """The outcome of `backdoor`, if its trigger is what is to be traced."""
    backdoor = case.folder.manifest.backdoor if pair == [TRUSTED, SUSPECT] else None
    if asked == "trigger" and backdoor is None:
        raise ConfigError(
            f"{case.folder.path}: --method trigger needs a folder from dxonnx backdoor, with the "
            "same model as the suspect"
        )
    is_wanted = asked == "trigger" or (asked is None and backdoor and backdoor.suspicious)
    return backdoor if is_wanted else None


def _method(data: Data, asked: Method | None, listener: Listener) -> Method:
    if len(data.labelled):
        return asked or "rejected"
    if asked == "rejected":
        raise SeedError(
            f"{data.source.path}: has no labels to reject; give --labels or --label-column"
        )
    listener.note(
        f"{data.source.path.name} has no labels, so all of it is ranked by similarity to the "
        "findings. --labels or --label-column gives a much better list."
    )
    return "similarity"


def _findings(case: Case, pair: list[int], classes: list[int]) -> list[Finding]:
    """Those on which the two models differ. For classifiers, those of one pair of classes."""
    presenter, describe = case.scope.presenter, case.scope.presenter.describe
    trusted, suspect = (case.ensemble.models[at].name for at in pair)
    findings = [f for f in case.scope.findings() if presenter.conflicts(f)[pair[0], pair[1]]]
    if classes:
        findings = [f for f in findings if [f.predictions[at] for at in pair] == classes]
    if not findings:
        how = f"{trusted} and {suspect} differ"
        if classes:
            how = f"{trusted} says {describe(classes[0])} and {suspect} {describe(classes[1])}"
        raise RunFolderError(f"{case.folder.path}: has no finding on which {how}")
    if not case.scope.target.groups:
        return findings
    # Where it is the trusted model that left the seed's class, a finding looks like the sound
    # samples of the suspect's class, and would lead to those.
    strayed = [f for f in findings if f.seed_predictions[:1] != [f.predictions[pair[1]]]]
    groups: dict[tuple[int, ...], list[Finding]] = {}
    for finding in strayed or findings:
        groups.setdefault(tuple(np.array(finding.predictions)[pair].tolist()), []).append(finding)
    # Any two models differ here and there. Wrong labels show as one confusion that stands out.
    ranked = sorted(groups, key=lambda key: (-len(groups[key]), key))
    if len(ranked) > 1:
        first, *others = (
            f"{describe(key[0])} for {describe(key[1])} ({len(groups[key]):,})"
            for key in ranked[:_SHOWN_PAIRS]
        )
        case.listener.note(
            f"Using the largest group of findings, where {suspect} takes {first}. Next come "
            f"{', '.join(others)}; --classes chooses."
        )
    return groups[ranked[0]]


def _compare(case: Case, data: Data, pair: list[int], findings: list[Finding]) -> list[Lead]:
    folder, listener = case.folder, case.listener
    rows = (batch.values for batch in data.stream("Scaling columns", listener))
    if (similarity := INPUTS[folder.space.kind].similarity) is None:
        raise ConfigError(f"{folder.path}: {folder.space.kind} seeds have no measure of similarity")
    measure = similarity(folder.space, rows)
    listener.progress(Progress("Reading findings"))
    described = np.concatenate([measure.describe(folder.input(f.file)[None]) for f in findings])
    predictions = np.stack([np.array(f.predictions)[pair] for f in findings], axis=1)
    batches = data.stream(f"Comparing by {measure.name}", listener)
    return by_similarity(batches, data.labels, measure, described, predictions, case.scope.target)


def _entries(
    case: Case, data: Data, pair: list[int], leads: list[Lead], findings: list[Finding]
) -> list[Entry]:
    """The leads, with what the two models say of each."""
    oracle, source, entries = case.ensemble.oracle, data.source, []
    size = rows_per_batch(source.space.size)
    for start in range(0, len(leads), size):
        case.listener.progress(Progress("Listing", start, len(leads)))
        part = leads[start : start + size]
        inputs = np.concatenate([source.read(lead.index, lead.index + 1).values for lead in part])
        answers = stack([case.ensemble.heads[at].answers(inputs) for at in pair])
        for lead, trusted, suspect in zip(part, *oracle.predictions(answers).tolist(), strict=True):
            label = case.scope.target.label(data.labels[lead.index])
            file = None if lead.finding is None else findings[lead.finding].file
            entries.append(Entry(lead, source.name(lead.index), label, trusted, suspect, file))
    return entries


def _groups(case: Case, entries: list[Entry]) -> list[Group]:
    describe = case.scope.presenter.describe
    counts = Counter(
        (describe(entry.label), describe(entry.trusted))
        for entry in entries
        if entry.label is not None and entry.label != entry.trusted
    )
    return [Group(*classes, count) for classes, count in counts.most_common(_SHOWN_GROUPS)]
