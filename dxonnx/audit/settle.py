"""Hold a run's opening verdicts against what the run found after them.

They rest on a sample of the seeds and on everyday changes. The run screens every seed and searches
further, and what it finds can only make a verdict worse.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from dxonnx.core.records.comparison import Pair, Verdict
from dxonnx.core.records.findings import Finding, Natural, NonFinite
from dxonnx.portable.oracles.base import LEVELS
from dxonnx.store.manifest import Manifest
from dxonnx.store.reader import RunFolder, presenters_of

_OPEN = "same", "close", "unsure"  # the verdicts that a split can make worse
_CLOSE_CALL, _CONFIDENT = LEVELS.index("close"), LEVELS.index("confident")
# An own drift under this is float32 rounding, as when huge logits saturate a softmax. Everyday
# changes then show nothing of the answers, and a verdict that rests on them has no weight.
_UNMOVED = 1e-7
_EVERYDAY_ONLY = "That holds for everyday use only, as the search splits them confidently."


@dataclass
class _Splits:
    """How far two models were split in one head, as a place in `LEVELS`, or -1 if not at all."""

    unchanged: int = -1
    searched: int = -1


def settled(folder: RunFolder) -> Manifest:
    """The folder's manifest, with no verdict that its logs contradict."""
    manifest, comparison = folder.manifest, folder.manifest.comparison
    if manifest.command != "run" or comparison is None:
        return manifest
    is_open = any(pair.verdict in _OPEN for pair in comparison.pairs)
    splits = _splits(folder) if is_open else {}
    failures = {(each.head, tuple(each.models)) for each in folder.records(NonFinite)}
    pairs = [
        _settle(
            pair,
            splits.get((pair.head, *sorted((pair.reference, pair.candidate))), _Splits()),
            [models for head, models in failures if head == pair.head],
            is_sample=comparison.seeds < manifest.counts.seeds,
        )
        for pair in comparison.pairs
    ]
    return manifest.model_copy(
        update={"comparison": comparison.model_copy(update={"pairs": pairs})}
    )


def _splits(folder: RunFolder) -> dict[tuple[object, ...], _Splits]:
    """By head and pair of models, the earlier one first."""
    presenters, models = presenters_of(folder.manifest), len(folder.manifest.models)
    found: defaultdict[tuple[object, ...], _Splits] = defaultdict(_Splits)
    naturals = (each for each in folder.records(Natural) if not each.tie)
    findings = (each.at_strongest for each in folder.records(Finding))
    for record in chain(naturals, findings):
        presenter = presenters[record.head]
        if not all(map(presenter.fits, record.predictions)):
            continue  # an edited record, which `verify` and the report name
        level = LEVELS.index(presenter.oracle.level(record.margin))
        for pair in np.argwhere(np.triu(presenter.conflicts(record))).tolist():
            # The margin is that of all the models, and this pair's may be a close call.
            own = level if models == 2 or record.dissenter in pair else _CLOSE_CALL
            splits = found[record.head, *pair]
            if isinstance(record, Finding):
                splits.searched = max(splits.searched, own)
            else:
                splits.unchanged = max(splits.unchanged, own)
    return found


def _settle(
    pair: Pair, splits: _Splits, failures: Sequence[Sequence[int]], *, is_sample: bool
) -> Pair:
    """Each of `failures` lists the models that give NaN or infinity on some input."""

    def now(verdict: Verdict, reason: str) -> Pair:
        return pair.model_copy(update={"verdict": verdict, "reason": reason, "seeds_needed": None})

    if pair.verdict == "broken":
        return pair
    if any(pair.candidate in each and pair.reference not in each for each in failures):
        return now(
            "broken",
            "The run found an input on which it gives NaN or infinity, and the reference does not.",
        )
    if pair.verdict not in _OPEN:
        return pair
    if any(pair.reference in each and pair.candidate not in each for each in failures):
        return now(
            "differs",
            "The run found an input on which the reference gives NaN or infinity, and it does not.",
        )
    if is_sample and splits.unchanged == _CONFIDENT:
        return now("differs", "They conflict confidently on a seed outside the opening sample.")
    worst = max(splits.unchanged, splits.searched)
    if pair.verdict == "same" and worst >= _CLOSE_CALL:
        alike = "Their answers match on the opening sample, but the run found"
        if worst == _CLOSE_CALL:
            return now("unsure", f"{alike} close calls that part them by more than rounding.")
        return now("differs", f"{alike} inputs on which they conflict {LEVELS[worst]}ly.")
    if splits.searched < _CONFIDENT:
        return pair
    if pair.own_drift is None or pair.own_drift.value < _UNMOVED:
        return now(
            "differs",
            "The search splits them confidently. Everyday changes do not move the reference's "
            "answers, so they cannot show that the two are close.",
        )
    if pair.verdict == "close" and _EVERYDAY_ONLY not in pair.reason:
        return now(pair.verdict, f"{pair.reason} {_EVERYDAY_ONLY}")
    return pair
