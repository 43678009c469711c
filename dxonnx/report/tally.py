"""One pass over a run's logs, which keeps counts and a few numbers per finding."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dxonnx.errors import RunFolderError
from dxonnx.presenters import Presenter, presenters_of
from dxonnx.report.recount import Recount, Search
from dxonnx.report.views import answer_view, input_view
from dxonnx.report.wording import label_wording
from dxonnx.run_folder import (
    MANIFEST,
    VALIDATION,
    VERIFICATION,
    Check,
    CoverageInput,
    Finding,
    Natural,
    NonFinite,
    Record,
    RunFolder,
    Skipped,
    Validation,
    rank,
)
from dxonnx.run_folder.manifest import Counts
from dxonnx.run_folder.records import Disagreement, Prediction

_LISTED = 15

R = TypeVar("R", bound=Record)


class Entry(NamedTuple):
    """What is kept of every finding. Entries sort best first."""

    rank: tuple[float, int, str]
    number: int
    seed: int
    size: float
    traits: tuple[Hashable, ...]  # what makes two findings look alike


@dataclass
class Listing(Generic[R]):
    """Some records of a log, and how many it has."""

    shown: list[R] = field(default_factory=list)
    total: int = 0

    def add(self, record: R) -> None:
        self.total += 1
        if len(self.shown) < _LISTED:
            self.shown.append(record)


class Tally:
    """Findings are numbered by their lines in findings.jsonl, from 1."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._recount = folder, Recount(folder)
        self.names = [model.name for model in folder.manifest.models]
        self.presenters = presenters_of(folder.manifest)  # by head
        self.inputs = input_view(folder.space)
        self.answer_views = {
            head: answer_view(presenter, self.inputs) for head, presenter in self.presenters.items()
        }
        models = len(self.names)

        self.entries: dict[Search, list[Entry]] = {
            (each.constraint, each.head): [] for each in folder.manifest.counts.constraints
        }
        self.patterns: dict[str | None, defaultdict[int | None, Counter[str]]] = {
            head: defaultdict(Counter) for head in self.presenters
        }  # by head, and then by dissenter
        self._dissents: Counter[int | None] = Counter()
        self.columns: Counter[int] = Counter()  # findings that change each
        self.conflicts = np.zeros((models, models), int)
        self.labels = label_wording(self.presenters)
        self.labelled = 0
        self.left_label = np.zeros(models, int)  # right on the seed, and wrong on the finding

        self.natural: Listing[Natural] = Listing()
        self.natural_conflicts = np.zeros((models, models), int)
        self.natural_dissents: Counter[int | None] = Counter()
        self.ties: Listing[Natural] = Listing()
        self.nonfinite: Listing[NonFinite] = Listing()
        self.skipped: Listing[Skipped] = Listing()

        self.validation = folder.validation(VALIDATION)
        self.verification = folder.validation(VERIFICATION)
        self.checks = _latest_checks([self.validation, self.verification])

    def add(self, record: Record, number: int) -> None:
        self._recount.add(record)
        with self.reading(record):
            if isinstance(record, Finding):
                self._add_finding(record, number)
            elif isinstance(record, Natural):
                self._add_natural(record)
            elif isinstance(record, NonFinite):
                self.nonfinite.add(record)
            elif isinstance(record, Skipped):
                self.skipped.add(record)

    def dissents(self, model: int | None) -> int:
        return self._dissents[model]

    def largest_group(self) -> int:
        groups = (group for head in self.patterns.values() for group in head.values())
        return max(count for group in groups for count in group.values())

    def counts(self) -> Counts:
        return self._recount.counts()

    @contextmanager
    def reading(self, record: Record) -> Iterator[None]:
        """Presenters and views index by what a record holds, and it may come from anyone."""
        try:
            yield
        except (ValueError, TypeError, LookupError) as error:
            raise RunFolderError(
                f"{self._folder.path / record.log}: damaged "
                f"(the record of seed {record.seed} makes no sense)"
            ) from error

    def _add_finding(self, finding: Finding, number: int) -> None:
        presenter = self._presenter(finding, *finding.seed_predictions)
        pattern = presenter.pattern(finding, self.names)
        columns = [("column", column) for column, _, _ in finding.columns[:1]]
        traits = finding.seed, (finding.head, finding.dissenter, pattern), *columns
        self.entries[finding.constraint, finding.head].append(
            Entry(rank(finding, presenter.oracle.unit), number, finding.seed, finding.size, traits)
        )
        self.patterns[finding.head][finding.dissenter][pattern] += 1
        self._dissents[finding.dissenter] += 1
        self.columns.update(column for column, _, _ in finding.columns)
        if len(self.names) > 1:
            self.conflicts += presenter.conflicts(finding)
        if left := presenter.left_label(finding):
            self.labelled += 1
            self.left_label += left

    def _add_natural(self, record: Natural) -> None:
        presenter = self._presenter(record)
        if record.tie:
            self.ties.add(record)
            return
        self.natural.total += 1
        self.natural.shown = heapq.nlargest(
            _LISTED, [*self.natural.shown, record], key=lambda each: each.margin
        )
        self.natural_conflicts += presenter.conflicts(record)
        self.natural_dissents[record.dissenter] += 1

    def _presenter(self, record: Disagreement, *on_seed: Prediction) -> Presenter[Any]:
        presenter = self.presenters[record.head]
        if record.label is not None:
            self.labels = type(presenter)
        if not all(map(presenter.fits, [*record.predictions, *on_seed])):
            raise ValueError("a prediction of another kind")
        return presenter


def take_tally(folder: RunFolder) -> Tally:
    _check_manifest(folder)
    tally = Tally(folder)
    for kind in (Finding, Natural, NonFinite, Skipped, CoverageInput):
        for number, record in enumerate(folder.records(kind), 1):
            tally.add(record, number)
    return tally


def _latest_checks(validations: Iterable[Validation | None]) -> dict[str, Check]:
    in_order = sorted(filter(None, validations), key=lambda each: each.time)
    return {check.file: check for validation in in_order for check in validation.checks}


def _check_manifest(folder: RunFolder) -> None:
    """The report indexes by what run.json says, so its parts must fit each other."""
    manifest = folder.manifest
    models = range(len(manifest.models))
    fits = len(manifest.coverage) == len(manifest.counts.correct) == len(models) > 0 and all(
        all(model in models for model in each.models)
        and (each.first_divergent or 0) in range(len(each.layers))
        for each in manifest.partings
    )
    if not fits:
        raise RunFolderError(f"{folder.path / MANIFEST}: damaged (its parts do not fit each other)")
