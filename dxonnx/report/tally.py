"""One pass over a run's logs, which keeps counts and a few numbers per finding."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dxonnx.errors import RunFolderError
from dxonnx.presenters import Presenter, presenters_of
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
from dxonnx.run_folder.manifest import ConstraintCounts, Counts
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
        self._folder = folder
        self.presenters = presenters_of(folder.manifest)
        self.has_confidences = any(each.scale == "Confidence" for each in self.presenters.values())
        models = len(folder.manifest.models)

        self.entries: defaultdict[str, list[Entry]] = defaultdict(list)  # by constraint
        self.patterns: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
        self.columns: Counter[int] = Counter()  # findings that change each
        self.conflicts = np.zeros((models, models), int)
        self.labelled = 0
        self.left_label = np.zeros(models, int)  # right on the seed, and wrong on the finding

        self.natural: Listing[Natural] = Listing()
        self.natural_conflicts = np.zeros((models, models), int)
        self.natural_dissents: Counter[int | None] = Counter()
        self.ties: Listing[Natural] = Listing()
        self.nonfinite: Listing[NonFinite] = Listing()
        self.skipped: Listing[Skipped] = Listing()
        self._nonfinite_seeds = self._coverage_inputs = 0
        self._last_seed = -1
        self._not_searched: list[int] = []

        self.validation = folder.validation(VALIDATION)
        self.verification = folder.validation(VERIFICATION)
        self.checks = _latest_checks([self.validation, self.verification])

    def add(self, record: Record, number: int) -> None:
        self._last_seed = max(self._last_seed, record.seed)
        if getattr(record, "constraint", None) is None:
            self._not_searched.append(record.seed)
        if isinstance(record, Finding):
            self._add_finding(record, number)
        elif isinstance(record, Natural):
            self._add_natural(record)
        elif isinstance(record, NonFinite):
            self.nonfinite.add(record)
            self._nonfinite_seeds += record.constraint is None
        elif isinstance(record, Skipped):
            self.skipped.add(record)
        else:
            self._coverage_inputs += 1

    def dissents(self, model: int | None) -> int:
        return self.patterns.get(model, Counter()).total()

    def largest_group(self) -> int:
        return max(count for group in self.patterns.values() for count in group.values())

    def counts(self) -> Counts:
        """run.json's counts, brought up to the logs: after a crash it lags behind them."""
        saved = self._folder.manifest.counts
        apart = self.natural.total + self.ties.total + self._nonfinite_seeds
        agreed = max(saved.agreed, self._agreed_up_to(self._last_seed))
        constraints: list[ConstraintCounts] = []
        last = -1
        for each in reversed(saved.constraints):  # a seed reaches a constraint after those before
            found = self.entries.get(each.constraint, [])
            last = max([last, *(entry.seed for entry in found)])
            begun = max(each.searched + each.cut_short, self._agreed_up_to(last))
            update = {
                "findings": len(found),
                "cut_short": begun - each.searched,
                "cut_short_with_finding": self._cut_short(
                    len(found), each.findings, each.cut_short_with_finding
                ),
            }
            constraints.insert(0, each.model_copy(update=update))
        entries = [entry for group in self.entries.values() for entry in group]
        with_finding = len({entry.seed for entry in entries})
        return saved.model_copy(
            update={
                "seeds": agreed + apart,
                "agreed": agreed,
                "natural": self.natural.total,
                "ties": self.ties.total,
                "nonfinite_seeds": self._nonfinite_seeds,
                "skipped": self.skipped.total,
                "findings": len(entries),
                "seeds_with_finding": with_finding,
                "cut_short": agreed - saved.searched,
                "cut_short_with_finding": self._cut_short(
                    with_finding, saved.seeds_with_finding, saved.cut_short_with_finding
                ),
                "nonfinite": self.nonfinite.total,
                "coverage_inputs": self._coverage_inputs,
                "constraints": constraints,
            }
        )

    @property
    def _unfinished(self) -> bool:
        return self._folder.manifest.stop_reason in ("running", "interrupted")

    def _cut_short(self, logged: int, saved: int, cut_short: int) -> int:
        """Findings that run.json does not know of come from searches not known to have ended."""
        return min(logged, cut_short + max(logged - saved, 0) * self._unfinished)

    def _agreed_up_to(self, seed: int) -> int:
        """What the logs prove of an unfinished run: seeds are screened in order."""
        if not self._unfinished:
            return 0
        screened = seed + 1 - self._folder.config.seeds.offset
        return screened - sum(other <= seed for other in self._not_searched)

    def _add_finding(self, finding: Finding, number: int) -> None:
        presenter = self._presenter(finding, finding.seed_predictions)
        difference = presenter.pattern(
            finding, [each.name for each in self._folder.manifest.models]
        )
        columns = [("column", column) for column, _, _ in finding.columns[:1]]
        traits = finding.seed, (finding.dissenter, difference), *columns
        self.entries[finding.constraint].append(
            Entry(rank(finding, presenter.oracle.unit), number, finding.seed, finding.size, traits)
        )
        self.patterns[finding.dissenter][difference] += 1
        self.columns.update(column for column, _, _ in finding.columns)
        self.conflicts += presenter.conflicts(finding)
        if finding.correct and finding.label is not None:
            self.labelled += 1
            seen = finding.seed_predictions or finding.predictions
            was_right = [np.all(presenter.oracle.correct(each, finding.label)) for each in seen]
            self.left_label += np.array(was_right) & ~np.array(finding.correct)

    def _add_natural(self, record: Natural) -> None:
        if record.tie:
            self.ties.add(record)
            return
        self.natural.total += 1
        self.natural.shown = heapq.nlargest(
            _LISTED, [*self.natural.shown, record], key=lambda each: each.margin
        )
        self.natural_conflicts += self._presenter(record, []).conflicts(record)
        self.natural_dissents[record.dissenter] += 1

    def _presenter(self, record: Disagreement, others: list[Prediction]) -> Presenter[Any]:
        presenter = self.presenters[record.head]
        if not all(map(presenter.fits, [*record.predictions, *others])):
            raise self._damaged(record)
        return presenter

    def _damaged(self, record: Record) -> RunFolderError:
        path = self._folder.path / record.log
        return RunFolderError(f"{path}: damaged (the record of seed {record.seed} makes no sense)")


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
