"""run.json's counts, from the logs and from the totals that no log holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dxonnx.audit.logged import Logged, Marks, Search
from dxonnx.audit.totals import Totals
from dxonnx.core.records.findings import CoverageInput, Finding, Natural, NonFinite, Skipped
from dxonnx.store.grades import Levels, Survival
from dxonnx.store.manifest import ConstraintCounts, Counts, Manifest


class TaskName(NamedTuple):
    """What the counts of one search say besides their figures."""

    constraint: str
    head: str | None
    unit: str
    limit: float


def seeks_findings(manifest: Manifest) -> bool:
    """One model with a target coverage is searched for coverage alone."""
    search = manifest.settings.get("search")
    return len(manifest.models) > 1 or not (
        isinstance(search, dict) and search.get("target_coverage") is not None
    )


def derive_counts(
    totals: Totals, logged: Logged, models: int, tasks: Sequence[TaskName] = (), *, seeking: bool
) -> Counts:
    """`seeking` is false where no findings are searched for."""
    searched = totals.searched[len(tasks) - 1]  # the last task comes last
    differing = logged.records[Natural.log]
    constraints = [
        ConstraintCounts(
            **task._asdict(),
            searched=totals.searched[at],
            cut_short=totals.begun[at] - totals.searched[at],
            findings=logged.found[task.constraint, task.head]["close"],
            **_graded(logged, (task.constraint, task.head)),
        )
        for at, task in enumerate(tasks)
    ]
    return Counts(
        **totals.model_dump(exclude={"correct", "begun", "searched"}),
        seeds=totals.agreed + differing - logged.partly_agreed + totals.nonfinite_seeds,
        natural=differing - logged.ties,
        ties=logged.ties,
        partly_agreed=logged.partly_agreed,
        skipped=logged.records[Skipped.log],
        findings=logged.records[Finding.log],
        nonfinite=logged.records[NonFinite.log],
        coverage_inputs=logged.records[CoverageInput.log],
        seeds_with_finding=logged.found[None]["close"],
        cut_short=totals.agreed - searched if seeking else 0,
        correct=[totals.correct[at] for at in range(models)],
        constraints=constraints,
        **_graded(logged, None),
    )


def _graded(logged: Logged, search: Search | None) -> dict[str, Any]:
    found = logged.found[search]
    cut_short = found - logged.ended[search]
    return {
        "levels": _levels(found),
        "survival": Survival.model_validate(found),
        "cut_short_with_finding": cut_short["close"],
        "cut_short_levels": _levels(cut_short),
    }


def _levels(marks: Marks) -> Levels:
    clear = max(marks["clear"], marks["confident"])
    close = max(marks["close"] - clear, 0)
    return Levels(close=close, clear=clear - marks["confident"], confident=marks["confident"])
