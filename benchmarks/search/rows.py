"""One row of a table: one way of searching, on one workload."""

import gc
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.measuring import Cost, measured
from dxonnx.audit.driver import Driver
from dxonnx.audit.plan import Plan, make_plan
from dxonnx.audit.provenance import SeedWatch, new_manifest
from dxonnx.audit.workers.runner import Local
from dxonnx.core.config import Config, SearchConfig
from dxonnx.core.progress import Listener
from dxonnx.core.records.findings import Finding, Result
from dxonnx.model.coverage import Coverage
from dxonnx.portable.arrays import Array
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import Store

HEADINGS = ("Search", "Findings", "CPU seconds", "Per second", "Median size", "Coverage", "Peak GB")


@dataclass(frozen=True)
class Row:
    sizes: dict[int, float]  # by seed
    cost: Cost
    coverage: float  # by the findings alone, over all models' neurons
    evaluations: int = 0
    seeds: int = 0

    def cells(self, name: str) -> tuple[str, ...]:
        count, seconds = len(self.sizes), self.cost.seconds
        return (
            name,
            f"{count:,}",
            f"{seconds:.1f}",
            f"{count / seconds:.3g}",
            f"{median(self.sizes.values()):g}" if count else "–",
            f"{self.coverage:.1%}",
            f"{self.cost.peak_bytes / 1e9:.1f}",
        )


def planned(config: Config, **search: Any) -> Plan:
    gc.collect()  # or the peak memory would count the models of earlier rows
    settings = SearchConfig(
        **config.search.model_dump() | {"shrink": False, "amplify": False, "device": "cpu"} | search
    )
    return make_plan(config.model_copy(update={"search": settings}), None, Listener())


def ours(plan: Plan) -> Row:
    """What `search_seconds` covers: from the first seed screened to the last finding stored."""
    with tempfile.TemporaryDirectory() as out, Store(Path(out)) as store:
        ensembles = plan.searcher.ensembles
        manifest = new_manifest(plan.config, ensembles, plan.fingerprints, [], store.path)
        watch = SeedWatch(plan.subjects, plan.fingerprints.seeds)
        driver = Driver(plan.searcher, plan.shards, manifest, watch, store, Listener())
        driver.begin()
        with measured() as cost:
            driver.save(driver.search(Local(plan.searcher), 0))
        folder = RunFolder(store.path)
        findings = list(folder.records(Finding))
        coverage = _coverage(plan, (folder.input(finding.file) for finding in findings))
    sizes, counts = {each.seed: each.size for each in findings}, folder.manifest.counts
    return Row(sizes, cost, coverage, counts.evaluations, counts.agreed)


def peer(plan: Plan, search: Callable[[Plan], list[Result]]) -> Row:
    with measured() as cost:
        results = search(plan)
    sizes = {result.record.seed: result.record.size for result in results}
    return Row(sizes, cost, _coverage(plan, (each.value for each in results)))


def _coverage(plan: Plan, inputs: Iterable[Array]) -> float:
    batch, states = np.array(list(inputs)), list(map(Coverage.empty, plan.searcher.criteria))
    for state, model in zip(states, plan.searcher.models, strict=True):
        state.add(model.activations(batch))
    return sum(state.covered for state in states) / sum(state.total for state in states)
