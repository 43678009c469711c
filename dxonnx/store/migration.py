"""Bring a folder of an older format up to the present one as it is opened. Nothing is written."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from dxonnx.core.records.findings import Finding
from dxonnx.portable.arrays import Json
from dxonnx.portable.migration import heads_on_record
from dxonnx.portable.oracles.base import LEVELS, Level, Oracle
from dxonnx.store.grades import Graded, Levels
from dxonnx.store.manifest import Manifest

G = TypeVar("G", bound=Graded)


def _from_format_1(run: Json) -> Json:
    """It did not record which findings came from seeds that were cut short, so any may have."""
    run = heads_on_record(run)
    counts = run["counts"]
    if not counts["constraints"]:
        return run
    cut_short = counts["agreed"] - counts["constraints"][-1]["searched"]
    is_seeking = len(run["models"]) > 1 or run["settings"]["search"]["target_coverage"] is None
    if cut_short > 0 and is_seeking:
        unknown = {"cut_short": cut_short, "cut_short_with_finding": counts["seeds_with_finding"]}
        return run | {"counts": counts | unknown}
    return run


def _from_format_2(run: Json) -> Json:
    """Format 3 allows more than it did, and each field that it adds has a default."""
    return {"first_format": 2} | run


_STEPS: dict[int, Callable[[Json], Json]] = {1: _from_format_1, 2: _from_format_2}


def migrate(run: Json) -> Json:
    """The contents of run.json. Raises a built-in error if `run` is not what its format says."""
    while (step := _STEPS.get(run["format"])) is not None:
        run = step(run) | {"format": run["format"] + 1}
    return run


def with_level(finding: Finding, oracle: Oracle) -> Finding:
    """A finding of format 1 has the level of its margin."""
    if "level" in finding.model_fields_set:
        return finding
    return finding.model_copy(update={"level": oracle.level(finding.at_strongest.margin)})


def with_levels(manifest: Manifest, findings: Iterable[Finding]) -> Manifest:
    """Format 1 counted no levels, and only for it are the findings read."""
    counts = manifest.counts
    if "levels" in counts.model_fields_set:
        return manifest
    by_seed: dict[int, Level] = {}
    by_constraint: defaultdict[str, list[Level]] = defaultdict(list)
    for finding in findings:
        earlier = by_seed.get(finding.seed, LEVELS[0])
        by_seed[finding.seed] = max(earlier, finding.level, key=LEVELS.index)
        by_constraint[finding.constraint].append(finding.level)
    counts = _graded(counts, by_seed.values())
    if counts.cut_short_with_finding:
        counts = counts.model_copy(update={"cut_short_levels": counts.levels})
    constraints = [_graded(each, by_constraint[each.constraint]) for each in counts.constraints]
    counts = counts.model_copy(update={"constraints": constraints})
    return manifest.model_copy(update={"counts": counts})


def _graded(counts: G, levels: Iterable[Level]) -> G:
    return counts.model_copy(update={"levels": Levels.model_validate(Counter(levels))})
