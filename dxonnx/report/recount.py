"""Bring run.json's counts up to the logs: after a crash it lags behind them."""

from collections import Counter, defaultdict

from dxonnx.audit.counts import derive_counts, regraded, seeks_findings, totals_behind
from dxonnx.audit.marks import MarkTally
from dxonnx.core.records.findings import CoverageInput, Finding, Natural, NonFinite, Record, Skipped
from dxonnx.store.manifest import Counts
from dxonnx.store.reader import RunFolder

Search = tuple[str, str | None]  # a constraint and a head

_LOGGED = (
    "natural",
    "ties",
    "partly_agreed",
    "nonfinite_seeds",
    "nonfinite",
    "skipped",
    "coverage_inputs",
)


class Recount:
    """It corrects only the totals. The figures that follow from them are derived as in a run."""

    def __init__(self, folder: RunFolder) -> None:
        self._manifest, self._offset = folder.manifest, folder.config.seeds.offset
        self._unfinished = folder.manifest.stop_reason in ("running", "interrupted")
        self._logged: Counter[str] = Counter(dict.fromkeys(_LOGGED, 0))
        self._found: defaultdict[Search, list[int]] = defaultdict(list)  # seeds
        self._not_searched: list[int] = []
        self._last_seed = -1
        self._marks = MarkTally()

    def add(self, record: Record) -> None:
        self._last_seed = max(self._last_seed, record.seed)
        if getattr(record, "constraint", None) is None and not getattr(record, "searched", None):
            self._not_searched.append(record.seed)
        if isinstance(record, Finding):
            self._found[record.constraint, record.head].append(record.seed)
            self._marks.add(record)
        elif isinstance(record, Natural):
            self._logged["ties" if record.tie else "natural"] += 1
            self._logged["partly_agreed"] += bool(record.searched)
        elif isinstance(record, NonFinite):
            self._logged.update(nonfinite=1, nonfinite_seeds=record.constraint is None)
        self._logged["skipped"] += isinstance(record, Skipped)
        self._logged["coverage_inputs"] += isinstance(record, CoverageInput)

    def counts(self) -> Counts:
        totals, tasks = totals_behind(self._manifest.counts)
        totals = totals.model_copy(update=self._logged)
        totals.agreed = max(totals.agreed, self._agreed_up_to(self._last_seed))
        last = -1
        for at, task in reversed(list(enumerate(tasks))):  # a seed meets the tasks in order
            seeds = self._found.get((task.constraint, task.head), [])
            last = max([last, *seeds])
            totals.begun[at] = max(totals.begun[at], self._agreed_up_to(last))
            totals.searched_findings[at] = self._ended(
                len(seeds), totals.findings[at], totals.searched_findings[at]
            )
            totals.findings[at] = len(seeds)
        with_finding = len({seed for seeds in self._found.values() for seed in seeds})
        totals.searched_with_finding = self._ended(
            with_finding, totals.seeds_with_finding, totals.searched_with_finding
        )
        totals.seeds_with_finding = with_finding
        models = len(self._manifest.models)
        counts = derive_counts(totals, tasks, models, seeks_findings(self._manifest))
        return regraded(counts, self._marks)

    def _ended(self, logged: int, saved: int, ended: int) -> int:
        """How many of the logged findings come from searches that are known to have ended."""
        unknown = max(logged - saved, 0) * self._unfinished
        return max(logged - unknown - (saved - ended), 0)

    def _agreed_up_to(self, seed: int) -> int:
        """What the logs prove of an unfinished run: seeds are screened in order."""
        if not self._unfinished:
            return 0
        return seed + 1 - self._offset - sum(other <= seed for other in self._not_searched)
