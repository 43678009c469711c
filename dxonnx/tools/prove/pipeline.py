"""The steps of `prove`: screen and search the seeds as `run` does, then decide what is left."""

import math
import time
from collections.abc import Iterator
from pathlib import Path

from dxonnx.audit.gate import SEEDS_CHANGED
from dxonnx.audit.ledger import Ledger
from dxonnx.audit.plan import Plan, make_plan
from dxonnx.audit.provenance import (
    CONFIG,
    SeedWatch,
    config_text,
    counts_of,
    coverage_of,
    new_manifest,
)
from dxonnx.audit.run import validate_findings
from dxonnx.audit.shard import Shard, Step
from dxonnx.core.config import Config
from dxonnx.core.config.load import check_recordable
from dxonnx.core.errors import ConfigError
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.findings import Finding, Natural, Record, Result, Skipped
from dxonnx.store.confirm import Seed
from dxonnx.store.manifest import StopReason
from dxonnx.store.proof import Proof, SeedOutcome
from dxonnx.store.reader import RunFolder
from dxonnx.store.replay import check_on_cpu
from dxonnx.store.writer import Store, check_unused, new_store, write_whole
from dxonnx.tools.prove.prover import Prover
from dxonnx.tools.prove.verdict import Verdict
from dxonnx.tools.prove.vnnlib import Properties

_SAVE_SECONDS = 5  # how stale run.json may be while the proofs go on


def run_proof(
    config: Config, out: Path, seed_time: float, vnnlib: bool, listener: Listener
) -> RunFolder:
    if isinstance(seed_time, bool) or not (
        isinstance(seed_time, int | float) and 0 <= seed_time < math.inf
    ):
        raise ConfigError(f"--seed-time must be a number of seconds from 0 up, not {seed_time!r}")
    if not config.search.constraints:
        raise ConfigError(
            "prove needs the changes to rule out: give --constraint, such as linf:eps=2"
        )
    check_recordable(config)
    check_unused(out)
    listener.progress(Progress("Loading models"))
    asked = config.search
    search = asked.model_copy(update={"target_coverage": None, "time_limit": None})
    plan = make_plan(config.model_copy(update={"search": search}), None, listener, compares=False)
    check_on_cpu(plan.config, plan.searcher.models, plan.subjects.samples)
    if search != asked:
        plan.notes.append("time_limit and target_coverage do not apply to prove; --seed-time does.")
    # The default margin of a finding is no part of the claim, so a repeat must not be given it.
    plan = plan._replace(config=plan.config.model_copy(update={"search": search}))
    properties = Properties(plan.searcher, search.min_margin or 0.0) if vnnlib else None
    for note in plan.notes:
        listener.note(note)
    proof = Proof(margin=search.min_margin or 0.0, seed_time=seed_time, vnnlib=vnnlib, outcomes=[])
    with new_store(out) as store:
        write_whole(out / CONFIG, [config_text(plan.config, out, proof.command)])
        _Job(plan, proof, properties, store, listener).run()
        store.sort_findings({each.name: each.oracle.unit for each in plan.searcher.ensembles})
        validate_findings(store, plan.subjects.files, search.device, listener)
    return RunFolder(out)


class _Job:
    def __init__(
        self,
        plan: Plan,
        proof: Proof,
        properties: Properties | None,
        store: Store,
        listener: Listener,
    ) -> None:
        self._plan, self._proof, self._properties = plan, proof, properties
        self._store, self._listener, searcher = store, listener, plan.searcher
        self._prover = Prover(searcher.ensembles, searcher.constraints, proof.margin)
        self._ledger = Ledger(searcher.criteria, searcher.task_keys, plan.shards.window.start)
        self._manifest = new_manifest(
            plan.config,
            searcher.ensembles,
            plan.fingerprints,
            plan.notes,
            store.path,
            uses_gradients=searcher.needs_gradients,
        ).model_copy(update={"command": "prove", "shard_size": plan.shards.size})
        self._start = self._saved = time.monotonic()

    def run(self) -> None:
        shards, ledger = self._plan.shards, self._ledger
        watch = SeedWatch(self._plan.subjects, self._plan.fingerprints.seeds)
        self._save("running")
        try:
            for number, seeds in enumerate(shards.ranges):
                for outcome in self._decide(shards.read(number, ledger.guidance(number, 0)), seeds):
                    self._proof.outcomes.append(outcome)
                    self._show("Proving")
                    if time.monotonic() - self._saved > _SAVE_SECONDS:
                        self._save("running")
                ledger.logged.end_shard()
                ledger.finish_shard(seeds.stop)
        except KeyboardInterrupt:
            self._save("interrupted")
            raise
        if watch.changed():
            self._listener.note(SEEDS_CHANGED)
            update = {"seeds_changed": True, "warnings": [*self._manifest.warnings, SEEDS_CHANGED]}
            self._manifest = self._manifest.model_copy(update=update)
        self._save("seeds exhausted")

    def _decide(self, shard: Shard, seeds: range) -> Iterator[SeedOutcome]:
        records: dict[int, list[Record]] = {index: [] for index in seeds}
        for event in self._plan.searcher.search(shard, None):
            self._show("Searching")
            if isinstance(event, Step):
                self._ledger.add_step(event)
            else:
                self._add(event)
                records[event.record.seed].append(event.record)
        rows = {index: row for row, index in enumerate(shard.batch.indices.tolist())}
        for index, own in records.items():
            verdict, row = _screened(own), rows.get(index)
            is_tie = bool(own) and all(isinstance(each, Natural) and each.tie for each in own)
            if row is not None and (verdict is None or (is_tie and self._proof.margin)):
                self._show("Proving")
                attempt = self._attempt(shard, row)
                verdict = attempt if verdict is None or attempt.outcome == "proved" else verdict
            assert verdict is not None  # a seed that was not read is on record as skipped
            for result in verdict.results:
                self._add(result)
            yield SeedOutcome(
                seed=index,
                seed_name=None if row is None else shard.names[row],
                outcome=verdict.outcome,
                method=verdict.method,
                reason=verdict.reason,
            )

    def _attempt(self, shard: Shard, row: int) -> Verdict:
        index, value, name = (
            int(shard.batch.indices[row]),
            shard.batch.values[row],
            shard.names[row],
        )
        seeds = [
            Seed(index, value, ensemble.verdict(value[None])[:, 0], name, labels[row])
            for ensemble, labels in zip(self._plan.searcher.ensembles, shard.labels, strict=True)
        ]
        if self._properties:
            self._properties.write(self._store, seeds)
        return self._prover.decide(seeds, self._proof.seed_time)

    def _add(self, result: Result) -> None:
        self._store.add(result)
        self._ledger.logged.add(result.record)

    def _show(self, phase: str) -> None:
        done, total = len(self._proof.outcomes), len(self._plan.shards.window)
        findings = self._ledger.logged.records[Finding.log]
        self._listener.progress(Progress(phase, done, total, findings))

    def _save(self, reason: StopReason) -> None:
        searcher, self._saved = self._plan.searcher, time.monotonic()
        update = {
            "stop_reason": reason,
            "counts": counts_of(self._ledger, searcher),
            "coverage": coverage_of(self._ledger, searcher),
            "search_seconds": round(self._saved - self._start, 3),
            "proof": self._proof,
        }
        self._store.save_manifest(self._manifest.model_copy(update=update))
        self._store.sync()
        if self._properties:
            self._properties.save_list(self._store)


def _screened(records: list[Record]) -> Verdict | None:
    """What the screening and the search have settled about a seed."""
    for record in records:
        if isinstance(record, Skipped):
            return Verdict("open", reason="it could not be read")
        if isinstance(record, Natural):
            return Verdict("natural")
    if any(isinstance(record, Finding) for record in records):
        return Verdict("found", "search")
    return Verdict("open", reason="a model gives NaN or infinity") if records else None
