"""run.json's counts, derived from the totals that a run adds up. Nothing else derives them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dxonnx.audit.totals import Totals
from dxonnx.run_folder.manifest import ConstraintCounts, Counts, Manifest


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


def derive_counts(totals: Totals, tasks: Sequence[TaskName], models: int, seeking: bool) -> Counts:
    """`seeking` is false for a run that is searched for coverage alone."""
    searched = totals.searched[len(tasks) - 1]  # the last task comes last
    derived = {
        "seeds": totals.agreed + totals.natural + totals.ties + totals.nonfinite_seeds,
        "findings": totals.findings.total(),
        "cut_short": totals.agreed - searched if seeking else 0,
        "cut_short_with_finding": totals.seeds_with_finding - totals.searched_with_finding,
        "correct": [totals.correct[at] for at in range(models)],
        "constraints": [
            ConstraintCounts(
                **task._asdict(),
                searched=totals.searched[at],
                findings=totals.findings[at],
                cut_short=totals.begun[at] - totals.searched[at],
                cut_short_with_finding=totals.findings[at] - totals.searched_findings[at],
            )
            for at, task in enumerate(tasks)
        ],
    }
    return Counts.model_validate(dict(totals) | derived)


def totals_behind(counts: Counts) -> tuple[Totals, list[TaskName]]:
    """What `derive_counts` was given."""
    tasks = dict(enumerate(counts.constraints))
    ended = counts.seeds_with_finding - counts.cut_short_with_finding
    if tasks and counts.searched != counts.constraints[-1].searched:
        ended = 0  # release 0.1.0 did not record which findings came from seeds cut short
    totals = {key: value for key, value in counts if key in Totals.model_fields} | {
        "searched_with_finding": ended,
        "correct": Counter(dict(enumerate(counts.correct))),
        "begun": {at: each.searched + each.cut_short for at, each in tasks.items()},
        "searched": {at: each.searched for at, each in tasks.items()},
        "findings": {at: each.findings for at, each in tasks.items()},
        "searched_findings": {
            at: each.findings - each.cut_short_with_finding for at, each in tasks.items()
        },
    }
    names = [TaskName(each.constraint, each.head, each.unit, each.limit) for each in tasks.values()]
    return Totals.model_validate(totals), names
