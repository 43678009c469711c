"""One pass over a run's logs, which keeps counts and a few numbers per finding."""

import heapq
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from dxonnx.audit.logged import Search
from dxonnx.core.errors import RunFolderError
from dxonnx.core.records.findings import (
    Check,
    Disagreement,
    Finding,
    Natural,
    NonFinite,
    Prediction,
    Record,
    Skipped,
    rank,
)
from dxonnx.core.words import plain
from dxonnx.inputs.image.constraints.rectangles import describe_rectangle
from dxonnx.inputs.registry import distortion_for, input_view
from dxonnx.kinds.base.wording import Presenter
from dxonnx.kinds.registry import answer_view
from dxonnx.portable.oracles.base import LEVELS
from dxonnx.report.groups import Cause, Entry, Facet, Groups
from dxonnx.report.recount import Recount
from dxonnx.report.wording import label_wording, level_name, search_name
from dxonnx.store.manifest import Counts, Validation
from dxonnx.store.reader import MANIFEST, VALIDATION, VERIFICATION, RunFolder, presenters_of
from dxonnx.store.writer import LOGS

_LISTED = 15
_NAMED_COLUMNS = 2
_CHANGE = 200  # characters

R = TypeVar("R", bound=Record)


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
        self.groups = Groups()
        self.dissents: dict[Search, Counter[int | None]] = {key: Counter() for key in self.entries}
        # Those go by the strongest split, which sets the level. The smallest may part other models.
        self.confident_dissents: Counter[int | None] = Counter()
        self.smallest_dissents: Counter[int | None] = Counter()
        distortion = distortion_for(folder.space)
        self.distortion = distortion.name if distortion else "what real inputs go through"
        self.aimed_at = folder.config.search.target_model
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
                self._add_finding(self.as_shown(record), number)
            elif isinstance(record, Natural):
                self._add_natural(record)
            elif isinstance(record, NonFinite):
                self.nonfinite.add(record)
            elif isinstance(record, Skipped):
                self.skipped.add(record)

    def as_shown(self, finding: Finding) -> Finding:
        """A record measures the pixels that changed, and a seed may have had some of a trigger's
        already. All the findings of `backdoor` carry one patch, so they are shown with that."""
        if (backdoor := self._folder.manifest.backdoor) is None:
            return finding
        best = backdoor.triggers[0]
        change = f"a patch of {describe_rectangle((*best.at, *best.size))}"
        return finding.model_copy(update={"change": change, "size": float(math.prod(best.size))})

    def counts(self) -> Counts:
        """A folder in which no search was made has no logs that could be ahead of run.json."""
        saved = self._folder.manifest.counts
        return self._recount.counts() if saved.constraints else saved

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
        presenter = self._presenter(
            finding, *finding.seed_predictions, *(finding.strongest or finding).predictions
        )
        search = finding.constraint, finding.head
        entry = Entry(
            (-LEVELS.index(finding.level), *rank(finding, presenter.oracle.unit)),
            number,
            finding.seed,
            finding.seed_name or "",
            finding.size,
            (),
        )
        keys, change = self._shared(finding, presenter), self.inputs.change(finding)
        self.entries[search].append(
            self.groups.join(
                entry, keys, plain(change, _CHANGE), is_confident=finding.level == "confident"
            )
        )
        strongest = finding.at_strongest
        self.dissents[search][strongest.dissenter] += 1
        self.confident_dissents[strongest.dissenter] += finding.level == "confident"
        self.smallest_dissents[finding.dissenter] += 1
        if len(self.names) > 1:
            self.conflicts += presenter.conflicts(strongest)
        if left := presenter.left_label(finding):
            self.labelled += 1
            self.left_label += left

    def _shared(
        self, finding: Finding, presenter: Presenter[Any]
    ) -> list[tuple[Facet, Hashable, str]]:
        """What a finding may have in common with others: each facet, key and title. Its answers
        are those that give it its level, and its places those of the smallest change."""
        strongest, places = finding.at_strongest, self.inputs.places(finding)
        pattern, dissenter = presenter.pattern(strongest, self.names), strongest.dissenter
        search = search_name(finding.constraint, finding.head)
        model = "" if dissenter is None else self.names[dissenter]
        columns = ""
        if finding.columns:
            columns = " and ".join(places) if len(places) <= _NAMED_COLUMNS else "several columns"
        cause = Cause(finding.constraint, finding.head, dissenter, pattern, columns)
        keys: list[tuple[Facet, Hashable, str]] = [
            ("cause", cause, " · ".join(filter(None, (search, model, pattern, columns)))),
            ("search", (finding.constraint, finding.head), search),
            ("level", finding.level, level_name(finding.level)),
            ("dissenter", dissenter, model or "no single model"),
            ("pattern", (finding.head, pattern), search_name(pattern, finding.head)),
        ]
        if (survives := _survives(finding)) is not None:
            keys.append(("survival", survives, "survives" if survives else "does not survive"))
        return [*keys, *(("place", place, place) for place in places)]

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


def _survives(finding: Finding) -> bool | None:
    """Whether either of its inputs survives, if that was measured."""
    measured = [each.survives for each in (finding, finding.strongest) if each]
    return None if all(each is None for each in measured) else any(measured)


def take_tally(folder: RunFolder) -> Tally:
    _check_manifest(folder)
    tally = Tally(folder)
    for kind in LOGS:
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
    fits = (
        (manifest.command == "compare" or len(manifest.coverage) == len(models))
        and (manifest.backdoor is None or (len(models), manifest.space["kind"]) == (2, "image"))
        and len(manifest.counts.correct) == len(models)
        and all(model in models for each in manifest.partings for model in each.models)
        and all(value < 2**63 for _, value in manifest.counts if isinstance(value, int))
    )
    if not fits:
        raise RunFolderError(f"{folder.path / MANIFEST}: damaged (its parts do not fit each other)")
