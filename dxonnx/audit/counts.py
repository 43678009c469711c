"""run.json's counts, derived from the totals that a run adds up. Nothing else derives them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from dxonnx.audit.marks import Marks, MarkTally
from dxonnx.audit.totals import Totals
from dxonnx.core.records.findings import Finding
from dxonnx.portable.oracles.base import LEVELS
from dxonnx.store.grades import Graded, Levels, Survival
from dxonnx.store.manifest import ConstraintCounts, Counts, Manifest
from dxonnx.store.reader import RunFolder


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
    differing = totals.natural + totals.ties - totals.partly_agreed
    derived = {
        "seeds": totals.agreed + differing + totals.nonfinite_seeds,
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
                **_graded(
                    totals.task_marks.get(at, Counter()),
                    totals.searched_task_marks.get(at, Counter()),
                ),
            )
            for at, task in enumerate(tasks)
        ],
    }
    return Counts.model_validate(
        dict(totals) | derived | _graded(totals.marks, totals.searched_marks)
    )


def regraded(counts: Counts, tally: MarkTally) -> Counts:
    """The counts, with the levels and survival that the log shows. Those in run.json lag behind
    it after a crash, and format 1 has none."""

    def fields(saved: Counts | ConstraintCounts, marks: Marks) -> dict[str, Any]:
        ended = _marks_behind(saved)[1]
        if saved.levels != _levels(marks):  # only these are sure to be from searches that ended
            ended = marks - Counter(dict.fromkeys(marks, saved.cut_short_with_finding))
        return _graded(marks, ended)

    constraints = [
        each.model_copy(update=fields(each, tally.by_task[each.constraint, each.head]))
        for each in counts.constraints
    ]
    return counts.model_copy(update=fields(counts, tally.overall) | {"constraints": constraints})


def graded_counts(folder: RunFolder) -> Counts:
    """The counts of run.json, with levels also where an older format did not record them."""
    counts = folder.manifest.counts
    if "levels" in counts.model_fields_set:
        return counts
    return regraded(counts, MarkTally(folder.records(Finding)))


def _graded(marks: Marks, searched: Marks) -> dict[str, Any]:
    cut_short = marks - searched
    survival = {key: count for key, count in marks.items() if key in Survival.model_fields}
    return {
        "levels": _levels(marks),
        "cut_short_levels": _levels(cut_short),
        "survival": Survival.model_validate(survival),
    }


def _levels(marks: Marks) -> Levels:
    clear = max(marks["clear"], marks["confident"])
    close = max(marks["close"] - clear, 0)
    return Levels(close=close, clear=clear - marks["confident"], confident=marks["confident"])


def _marks_behind(counts: Graded) -> tuple[Marks, Marks]:
    """What `_graded` was given, as far as it matters."""
    found: Marks = Counter({each: counts.levels.at_least(each) for each in LEVELS})
    cut_short: Marks = Counter({each: counts.cut_short_levels.at_least(each) for each in LEVELS})
    survival: dict[Any, int] = counts.survival.model_dump()
    return found + Counter(survival), found - cut_short


def totals_behind(counts: Counts) -> tuple[Totals, list[TaskName]]:
    """What `derive_counts` was given."""
    tasks = dict(enumerate(counts.constraints))
    ended = counts.seeds_with_finding - counts.cut_short_with_finding
    if tasks and counts.searched != counts.constraints[-1].searched:
        ended = 0  # release 0.1.0 did not record which findings came from seeds cut short
    totals = {key: value for key, value in counts if key in Totals.model_fields} | {
        "searched_with_finding": ended,
        "marks": _marks_behind(counts)[0],
        "searched_marks": _marks_behind(counts)[1],
        "task_marks": {at: _marks_behind(each)[0] for at, each in tasks.items()},
        "searched_task_marks": {at: _marks_behind(each)[1] for at, each in tasks.items()},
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
