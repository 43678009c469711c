"""Bring run.json's counts up to the logs: after a crash it lags behind them."""

from collections import Counter, defaultdict

from dxonnx.audit.counts import TaskName, derive_counts, seeks_findings
from dxonnx.audit.logged import Logged, Marks, Search
from dxonnx.audit.totals import Totals
from dxonnx.core.records.findings import Finding, NonFinite, Record
from dxonnx.portable.oracles.base import LEVELS
from dxonnx.store.manifest import ConstraintCounts, Counts
from dxonnx.store.reader import RunFolder


class Recount:
    def __init__(self, folder: RunFolder) -> None:
        self._manifest, self._offset = folder.manifest, folder.config.seeds.offset
        self._logged = Logged()
        self._nonfinite_seeds = 0
        self._not_searched: list[int] = []
        self._last_seed = -1
        self._last_found: defaultdict[Search, int] = defaultdict(lambda: -1)  # a seed

    def add(self, record: Record) -> None:
        self._logged.add(record)
        self._last_seed = max(self._last_seed, record.seed)
        if getattr(record, "constraint", None) is None and not getattr(record, "searched", None):
            self._not_searched.append(record.seed)
            self._nonfinite_seeds += isinstance(record, NonFinite)
        if isinstance(record, Finding):
            search = record.constraint, record.head
            self._last_found[search] = max(self._last_found[search], record.seed)

    def counts(self) -> Counts:
        saved, logged = self._manifest.counts, self._logged
        totals = Totals(
            **saved.model_dump(include=Totals.model_fields.keys() - {"correct"}),
            correct=Counter(dict(enumerate(saved.correct))),
        )
        totals.agreed = max(saved.agreed, self._agreed_up_to(self._last_seed))
        totals.nonfinite_seeds = max(saved.nonfinite_seeds, self._nonfinite_seeds)
        logged.ended[None] = self._ended(logged.found[None], saved, saved.seeds_with_finding)
        last = -1
        for at, each in reversed(list(enumerate(saved.constraints))):  # a seed meets them in order
            search = each.constraint, each.head
            last = max(last, self._last_found[search])
            totals.searched[at] = each.searched
            totals.begun[at] = max(each.searched + each.cut_short, self._agreed_up_to(last))
            logged.ended[search] = self._ended(logged.found[search], each, each.findings)
        tasks = [TaskName(c.constraint, c.head, c.unit, c.limit) for c in saved.constraints]
        models, seeking = len(self._manifest.models), seeks_findings(self._manifest)
        return derive_counts(totals, logged, models, tasks, seeking=seeking)

    def _ended(self, found: Marks, saved: Counts | ConstraintCounts, count: int) -> Marks:
        """The part of `found` from searches that are known to have ended. `count` is how many
        findings run.json knows of."""
        cut_short: Marks = Counter({each: saved.cut_short_levels.at_least(each) for each in LEVELS})
        cut_short["close"] = saved.cut_short_with_finding
        if not self._manifest.is_finished:
            known: Marks = Counter({at: min(saved.levels.at_least(at), count) for at in LEVELS})
            known["close"] = count
            cut_short += found - known
        return found - cut_short

    def _agreed_up_to(self, seed: int) -> int:
        """What the logs prove of an unfinished run: seeds are screened in order."""
        if self._manifest.is_finished:
            return 0
        return seed + 1 - self._offset - sum(other <= seed for other in self._not_searched)
