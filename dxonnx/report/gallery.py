"""Chooses the findings to show, and lays each out as a card."""

import heapq
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from dxonnx.errors import SeedError
from dxonnx.presenters import Presenter, Row
from dxonnx.report.tally import Entry, Tally
from dxonnx.report.views import Evidence, Exhibit
from dxonnx.run_folder import Check, Finding, RunFolder

_CARDS = 24
_CANDIDATES = 100  # per search; variety is not worth reaching further down the ranking


@dataclass(frozen=True)
class Card:
    number: int
    finding: Finding
    presenter: Presenter[Any]
    caption: str
    exhibits: list[Exhibit]
    problems: list[str]  # why some exhibits are missing
    rows: list[Row]  # one per model
    check: Check | None

    @property
    def on_seed(self) -> str | None:
        """What several models all say on the seed, if that is the same and is a whole answer."""
        before = {row.before for row in self.rows}
        is_shared = len(self.rows) > 1 and len(before) == 1 and self.finding.seed_predictions
        return before.pop() if is_shared and not self.presenter.subject(self.finding) else None


def gallery(folder: RunFolder, tally: Tally) -> list[Card]:
    numbers = choose(list(tally.entries.values()))
    findings = islice(enumerate(folder.records(Finding), 1), max(numbers, default=0))
    cards = {at: _card(folder, tally, at, finding) for at, finding in findings if at in numbers}
    return [cards[at] for at in numbers]


def choose(groups: list[list[Entry]]) -> list[int]:
    """The searches take turns, each with its best finding of those least like the rest."""
    queues = sorted(heapq.nsmallest(_CANDIDATES, group) for group in groups)
    shown: Counter[Hashable] = Counter()
    chosen: list[int] = []
    while len(chosen) < _CARDS and any(queues):
        for queue in filter(None, queues):
            entry = min(queue, key=lambda each: sum(shown[trait] for trait in each.traits))
            queue.remove(entry)
            shown.update(entry.traits)
            chosen.append(entry.number)
    return chosen[:_CARDS]


def _card(folder: RunFolder, tally: Tally, at: int, finding: Finding) -> Card:
    evidence, presenter = Evidence(folder, finding), tally.presenters[finding.head]
    exhibits: list[Exhibit] = []
    problems: list[str] = []
    with tally.reading(finding):
        rows = presenter.rows(finding)
        for view in (tally.inputs, tally.answer_views[finding.head]):
            try:
                exhibits += view.exhibits(evidence)
            except SeedError as error:
                problems.append(str(error).replace(f"{folder.path.resolve()}/", ""))
    caption, check = tally.inputs.caption(finding), tally.checks.get(finding.file)
    return Card(at, finding, presenter, caption, exhibits, [*dict.fromkeys(problems)], rows, check)
