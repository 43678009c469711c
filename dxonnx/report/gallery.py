"""Puts the findings in order, and lays each out as a card."""

import heapq
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from dxonnx.core.errors import SeedError
from dxonnx.core.records.findings import Check, Finding
from dxonnx.inputs.base.exhibits import Exhibit, Strip
from dxonnx.kinds.base.wording import Presenter, Row
from dxonnx.report.evidence import StoredEvidence
from dxonnx.report.groups import Entry, Facet
from dxonnx.report.tally import Tally
from dxonnx.store.reader import RunFolder

EXAMPLES = 24  # the cards that the page shows without its script
_CANDIDATES = 100  # per search; variety is not worth reaching further down the ranking
_LARGEST_GROUPS = 12
_TRAITS: tuple[Facet, ...] = ("dissenter", "pattern", "place")


@dataclass(frozen=True)
class Side:
    """One of a finding's inputs: the smallest or the strongest."""

    finding: Finding
    caption: str
    exhibits: list[Exhibit]
    problems: list[str]  # why some exhibits are missing
    lacks_pictures: bool  # they were left out to keep the page small
    rows: list[Row]  # one per model


@dataclass(frozen=True)
class Card:
    number: int
    finding: Finding
    presenter: Presenter[Any]
    sides: list[Side]
    check: Check | None

    @property
    def on_seed(self) -> str | None:
        """What several models all say on the seed, if that is the same and is a whole answer."""
        before = {row.before for side in self.sides for row in side.rows}
        is_shared = len(self.sides[0].rows) > 1 and len(before) == 1
        is_whole = self.finding.seed_predictions and not self.presenter.subject(self.finding)
        return before.pop() if is_shared and is_whole else None


class CardMaker:
    def __init__(self, folder: RunFolder, tally: Tally) -> None:
        self._folder, self._tally = folder, tally
        self._drawing: set[object] = set()  # the views that have returned a picture

    def card(self, number: int, finding: Finding, *, pictures: bool) -> Card:
        """Without `pictures`, a view is skipped once it is known to draw, which is slow."""
        finding = self._tally.as_shown(finding)
        inputs = [finding, finding.at_strongest] if finding.has_two_inputs else [finding]
        return Card(
            number,
            finding,
            self._tally.presenters[finding.head],
            [self._side(each, pictures) for each in inputs],
            self._tally.checks.get(finding.file),
        )

    def _side(self, finding: Finding, pictures: bool) -> Side:
        tally, evidence = self._tally, StoredEvidence(self._folder, finding)
        views = tally.inputs, tally.answer_views[finding.head]
        shown = [view for view in views if pictures or view not in self._drawing]
        exhibits: list[Exhibit] = []
        problems: dict[str, None] = {}
        with tally.reading(finding):
            for view in shown:
                try:
                    own = view.exhibits(evidence)
                except SeedError as error:
                    problems[str(error).replace(f"{self._folder.path.resolve()}/", "")] = None
                    continue
                exhibits += own
                if any(isinstance(each, Strip) for each in own):
                    self._drawing.add(view)
            rows = tally.presenters[finding.head].rows(finding)
            caption = tally.inputs.caption(finding)
        return Side(finding, caption, exhibits, [*problems], len(shown) < len(views), rows)


def in_order(tally: Tally) -> list[Entry]:
    """A varied choice of examples, and then the other findings from the most serious down."""
    examples = _examples(tally)
    chosen = {each.number for each in examples}
    rest = (each for own in tally.entries.values() for each in own if each.number not in chosen)
    return examples + sorted(rest)


def _examples(tally: Tally) -> list[Entry]:
    """The searches take turns, each with its best finding of those least like the rest."""
    alike = {group.id for facet in _TRAITS for group in tally.groups.of(facet)}
    typical = {
        group.example.number
        for facet in ("cause", "place")
        for group in tally.groups.largest(facet, _LARGEST_GROUPS)
    }
    queues = sorted(
        sorted({*heapq.nsmallest(_CANDIDATES, own), *(e for e in own if e.number in typical)})
        for own in tally.entries.values()
    )

    def traits(entry: Entry) -> list[Hashable]:
        return [("seed", entry.seed), *alike.intersection(entry.groups)]

    shown: Counter[Hashable] = Counter()
    chosen: list[Entry] = []
    while len(chosen) < EXAMPLES and any(queues):
        for queue in filter(None, queues):
            entry = min(queue, key=lambda each: sum(shown[trait] for trait in traits(each)))
            queue.remove(entry)
            shown.update(traits(entry))
            chosen.append(entry)
    return chosen[:EXAMPLES]
