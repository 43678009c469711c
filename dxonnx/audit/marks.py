"""What is counted about a finding besides the fact that there is one: its level and survival.

A finding has the mark of its own level and of each lower one. A seed therefore has the union of
its findings' marks, and counts of marks can be added up.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal

from dxonnx.core.records.findings import Finding
from dxonnx.portable.oracles.base import LEVELS, Level

Mark = Level | Literal["tested", "smallest", "strongest", "either"]  # the last four: see `Survival`
Marks = Counter[Mark]


def marks_of(finding: Finding) -> set[Mark]:
    marks: set[Mark] = set(LEVELS[: LEVELS.index(finding.level) + 1])
    if finding.survives is not None:
        marks.add("tested")
    if finding.survives:
        marks.update(("smallest", "either"))
    if finding.strongest and finding.strongest.survives:
        marks.update(("strongest", "either"))
    return marks


class MarkTally:
    """The marks of a log's findings, in any order."""

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self.overall: Marks = Counter()
        self.by_task: defaultdict[tuple[str, str | None], Marks] = defaultdict(Counter)
        self._by_seed: defaultdict[int, set[Mark]] = defaultdict(set)
        for finding in findings:
            self.add(finding)

    def add(self, finding: Finding) -> None:
        marks = marks_of(finding)
        self.by_task[finding.constraint, finding.head].update(marks)
        self.overall.update(marks - self._by_seed[finding.seed])
        self._by_seed[finding.seed] |= marks
