"""The driver of a run: the only one to write, and the only one to keep count."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from dxonnx.audit.gaps import fill_gaps
from dxonnx.audit.gate import SEEDS_CHANGED
from dxonnx.audit.ledger import Ledger, Place
from dxonnx.audit.pace import Estimate
from dxonnx.audit.provenance import SeedWatch, counts_of, coverage_of
from dxonnx.audit.resume import take_up
from dxonnx.audit.searcher import Searcher
from dxonnx.audit.shard import Event, Runner, Shard, Shards, Step
from dxonnx.audit.totals import Totals
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.findings import Finding
from dxonnx.search import OutOfTime
from dxonnx.store.manifest import Manifest, StopReason
from dxonnx.store.reader import VALIDATION, VERIFICATION, RunFolder
from dxonnx.store.writer import Store, check_unused

_MANIFEST_SECONDS = 5  # how stale run.json may be while the run goes on


class Driver:
    def __init__(
        self,
        searcher: Searcher,
        shards: Shards,
        manifest: Manifest,
        watch: SeedWatch,
        store: Store,
        listener: Listener,
    ) -> None:
        self.searcher, self.shards, self.store, self.listener = searcher, shards, store, listener
        self.settings = searcher.settings
        self.ledger = Ledger(searcher.criteria, searcher.task_keys, shards.window.start)
        self.manifest = manifest
        self._watch = watch
        self._deadline: float | None = None
        self._untimed_until: Place = (-1, 0)  # the time limit lets this work finish
        self._estimate: Estimate | None = None  # while shards are searched
        self._clock = self._saved = time.monotonic()

    def begin(self) -> None:
        check_unused(self.store.path)  # again, now that the lock is ours
        self.save("running")

    def resume(self) -> None:
        folder, ranges = RunFolder(self.store.path), self.shards.ranges
        old = folder.manifest
        warnings = [each for each in old.warnings if each != SEEDS_CHANGED] + self.manifest.warnings
        kept = {"started": old.started, "heads": old.heads}
        self.manifest = self.manifest.model_copy(
            update=kept | {"warnings": list(dict.fromkeys(warnings))}
        )
        self._untimed_until = take_up(folder, self.ledger, ranges)
        self.save("running")
        if self.ledger.place == (0, 0):
            self.store.clear()
        else:
            self.store.keep_only(lambda record: self.ledger.includes(record, ranges))
        if self.ledger.shards < len(ranges):  # the findings will change
            if self.settings.time_limit:
                self.listener.note(
                    "The work that was cut short is finished first, even past the time limit."
                )
            for name in (VALIDATION, VERIFICATION):
                (folder.path / name).unlink(missing_ok=True)

    def search(self, runner: Runner, spent: float) -> StopReason:
        """`spent` is the part of the time limit that went on the opening comparison."""
        try:
            reason = self._search(runner, spent)
        finally:
            self.searcher.report = None
        self._tick()
        if self._watch.changed():
            self.listener.note(SEEDS_CHANGED)
            warnings = [*self.manifest.warnings, SEEDS_CHANGED]
            self.manifest = self.manifest.model_copy(
                update={"seeds_changed": True, "warnings": warnings}
            )
        self._clock = time.monotonic()  # reading the seeds again is no part of the search
        return reason

    def save(self, reason: StopReason) -> None:
        self._tick()
        searcher = self.searcher
        self.manifest = self.manifest.model_copy(
            update={
                "stop_reason": reason,
                "counts": counts_of(self.ledger, searcher),
                "coverage": coverage_of(self.ledger, searcher),
                "search_seconds": round(self.ledger.seconds, 3),
            }
        )
        self.store.save_manifest(self.manifest)
        self.store.sync()
        self._saved = time.monotonic()

    def _search(self, runner: Runner, spent: float) -> StopReason:
        settings = self.settings
        self._clock = time.monotonic()
        self._deadline = self._clock + settings.time_limit - spent if settings.time_limit else None
        try:
            self._search_shards(runner)
            if settings.target_coverage is not None and not self.ledger.explored:
                self._fill_gaps(settings.target_coverage)
        except OutOfTime:
            return "time limit"
        return "target coverage" if self._target_reached() else "seeds exhausted"

    def _search_shards(self, runner: Runner) -> None:
        ledger, shards = self.ledger, self.shards.ranges
        under_way: deque[Iterator[Event]] = deque()
        self._show("Searching", ledger.next_seed - shards[0].start)
        workers = max(1, runner.window // 2)  # each has a shard in hand and one waiting
        self._estimate = Estimate(shards[ledger.shards :], workers, self.settings)
        while ledger.shards < len(shards) and (ledger.finished or not self._paper_is_done()):
            for number in range(ledger.shards + len(under_way), ledger.shards + runner.window):
                if number < len(shards):
                    shard = self._shard(number, runner.window - 1)
                    under_way.append(runner.start(shard, self._seconds_left()))
            seeds = shards[ledger.shards]
            self.searcher.report = partial(self._show_share, "Searching", seeds)
            if not self._take(under_way.popleft(), "Searching", seeds, in_order=True):
                for events in under_way:  # they have stopped too, and their findings count
                    self._take(events, "Searching", seeds)
                raise OutOfTime
            ledger.finish_shard(seeds.stop)
            self._checkpoint()
            self._tell_length(seeds.stop, ends_shard=True)
        self._estimate = None

    def _shard(self, number: int, lag: int) -> Shard:
        ledger = self.ledger
        return replace(
            self.shards.read(number, ledger.guidance(number, lag)),
            finished=ledger.finished if number == ledger.shards else 0,
            untimed_tasks=sum(
                (number, at) <= self._untimed_until for at in range(len(ledger.tasks))
            ),
        )

    def _fill_gaps(self, target: float) -> None:
        evaluator = self.searcher.evaluator
        is_untimed = self._untimed_until[0] >= len(self.shards.ranges)
        evaluator.deadline, evaluator.evaluations = None if is_untimed else self._deadline, 0
        try:
            events = fill_gaps(self.searcher, self.shards, self.ledger.after, target)
            self._take(events, "Raising coverage", self.shards.window)
        finally:
            self.ledger.add_step(Step(1, Totals(evaluations=evaluator.evaluations)))
        self.ledger.explored = True
        self._checkpoint()

    def _take(
        self, events: Iterator[Event], phase: str, seeds: range, *, in_order: bool = False
    ) -> bool:
        """Store and count some events. Returns whether they came to their end in time.

        `in_order` says that all earlier work is finished, so that checkpoints can be made.
        """
        done = 0.0
        for event in events:
            if isinstance(event, Step):
                self.ledger.add_step(event)
                if event.out_of_time:
                    return False
                if in_order and event.finished not in (None, len(self.ledger.tasks) - 1):
                    self.ledger.finish_task(event.covered)
                    self._checkpoint()
                done = max(done, event.done)  # a worker delivers steps that it has reported before
                self._show_share(phase, seeds, done)
            else:
                self.store.add(event)
                self.ledger.logged.add(event.record)
        return True

    def _checkpoint(self) -> None:
        self.store.sync()
        self._tick()
        self.ledger.save(self.store.path)
        if time.monotonic() - self._saved > _MANIFEST_SECONDS:
            self.save("running")

    def _show_share(self, phase: str, seeds: range, share: float) -> None:
        done = seeds.start - self.shards.window.start + share * len(seeds)
        self._show(phase, done)
        self._tell_length(self.shards.window.start + done, ends_shard=False)

    def _tell_length(self, place: float, *, ends_shard: bool) -> None:
        if self._estimate and (text := self._estimate.at(place, ends_shard=ends_shard)):
            self.listener.note(text)

    def _show(self, phase: str, done: float) -> None:
        models = zip(self.searcher.models, self.ledger.after, strict=True)
        coverage = {model.name: state.share for model, state in models if state.total}
        total, findings = len(self.shards.window), self.ledger.logged.records[Finding.log]
        self.listener.progress(Progress(phase, done, total, findings, coverage))

    def _tick(self) -> None:
        previous, self._clock = self._clock, time.monotonic()
        self.ledger.seconds += self._clock - previous

    def _seconds_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    def _target_reached(self) -> bool:
        target = self.settings.target_coverage
        shares = [state.share for state in self.ledger.after if state.total]
        return target is not None and bool(shares) and min(shares) >= target

    def _paper_is_done(self) -> bool:
        """DeepXplore stops at its target. For the other strategies coverage is no pass mark."""
        return self.settings.strategy == "deepxplore" and self._target_reached()
