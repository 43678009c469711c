"""What a run folder's logs hold, counted record by record."""

from collections import Counter, defaultdict
from typing import Literal

from dxonnx.core.records.findings import Finding, Natural, Record
from dxonnx.portable.oracles.base import LEVELS, Level

Search = tuple[str, str | None]  # a constraint and a head
# A finding has the mark of its own level and of each lower one, and those of `Survival`. A seed
# therefore has the union of its findings' marks, and counts of marks can be added up.
Mark = Level | Literal["tested", "smallest", "strongest", "either"]
Marks = Counter[Mark]


class Logged:
    """`found` and `ended` count findings by their search, and under `None` the seeds with any."""

    def __init__(self) -> None:
        self.records: Counter[str] = Counter()  # by log
        self.ties = 0
        self.partly_agreed = 0
        self.found: defaultdict[Search | None, Marks] = defaultdict(Counter)
        self.ended: defaultdict[Search | None, Marks] = defaultdict(Counter)  # a part of `found`
        self._under_way: defaultdict[Search | None, Marks] = defaultdict(Counter)
        self._by_seed: defaultdict[int, set[Mark]] = defaultdict(set)  # of the shard in hand

    def add(self, record: Record) -> None:
        self.records[record.log] += 1
        if isinstance(record, Natural):
            self.ties += record.tie
            self.partly_agreed += bool(record.searched)
        elif isinstance(record, Finding):
            marks = _marks_of(record)
            self._count((record.constraint, record.head), marks)
            self._count(None, marks - self._by_seed[record.seed])
            self._by_seed[record.seed] |= marks

    def end_search(self, search: Search) -> None:
        """The seeds in hand have been searched to the end under this constraint and head."""
        self.ended[search] += self._under_way.pop(search, Counter())

    def end_shard(self) -> None:
        """The seeds in hand have been searched to the end under all of them."""
        for key, marks in self._under_way.items():
            self.ended[key] += marks
        self.leave_shard()

    def leave_shard(self) -> None:
        """The records that follow are of other seeds. A search that has not ended never will."""
        self._under_way.clear()
        self._by_seed.clear()

    def _count(self, key: Search | None, marks: set[Mark]) -> None:
        self.found[key].update(marks)
        self._under_way[key].update(marks)


def _marks_of(finding: Finding) -> set[Mark]:
    marks: set[Mark] = set(LEVELS[: LEVELS.index(finding.level) + 1])
    if finding.survives is not None:
        marks.add("tested")
    if finding.survives:
        marks.update(("smallest", "either"))
    if finding.strongest and finding.strongest.survives:
        marks.update(("strongest", "either"))
    return marks
