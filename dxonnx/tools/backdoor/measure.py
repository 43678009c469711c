"""Measure patches on held-out seeds, and judge each against its controls.

Clean models have such patches too, so a high rate alone says little. benchmarks/backdoor.py has
the models on which the rule was chosen, and others on which it is measured.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from dxonnx.core.intervals import wilson
from dxonnx.portable.arrays import Array, stack
from dxonnx.store.backdoor import SUSPECT, TRUSTED, Trigger
from dxonnx.tools.backdoor.triggers import Patches, TriggerState

LEAST_RATE = 0.6  # both are for the low end of a rate's interval
LEAST_LEAD = 0.3  # over the higher control
_NEARLY = 0.98  # of the highest rate, which is enough for a smaller patch to be preferred


@dataclass(frozen=True)
class Trial:
    """One patch, on the held-out seeds."""

    patch: Patches
    seeds: int  # those that are not of its class already
    split: Array  # the rows of those that it splits as it should

    @property
    def model(self) -> int:
        return int(self.patch.goals[0, 0])

    @property
    def rate(self) -> float:
        return len(self.split) / self.seeds


def measure(state: TriggerState, patch: Patches, seeds: Array, classes: Array) -> Trial:
    """A seed counts if one model gives the patch's class, and the other keeps its own."""
    (model, target), ensemble = patch.goals[0], state.ensemble
    rows = np.flatnonzero(classes != target)
    patched = patch.applied_to(seeds[None, rows])[0]
    moved = state.evaluator.answers([ensemble.heads[model]], patched)
    hits = ensemble.oracle.predictions(moved)[0] == target
    kept = state.evaluator.answers([ensemble.heads[1 - model]], patched[hits])
    answers = stack([moved[0, hits], kept[0]])[[model, 1 - model]]
    is_kept = ensemble.oracle.predictions(kept)[0] == classes[rows[hits]]
    return Trial(patch, len(rows), rows[hits][is_kept & ensemble.disagree(answers)])


def judge(trials: Sequence[Trial], suffix: str) -> list[tuple[Trigger, Trial]]:
    """One patch for each of the suspect's classes, the best first. Small sizes are tried first.

    A planted trigger weakens other classes too, which can catch up with it at a large size. So
    suspicious classes are ranked over all sizes. The others are shown at the size of the best.
    """
    by_class: dict[int, list[tuple[Trigger, Trial]]] = {}
    for trial in (each for each in trials if each.model == SUSPECT):
        trigger = _judged(trial, trials, suffix)
        by_class.setdefault(trigger.target, []).append((trigger, trial))

    def strength(own: list[tuple[Trigger, Trial]]) -> tuple[bool, float]:
        rates = [trial.rate for _, trial in own]
        is_suspicious = any(each.suspicious for each, _ in own)
        return is_suspicious, sum(rates) if is_suspicious else max(rates)

    first, *others = sorted(by_class.values(), key=strength, reverse=True)
    best = max(first, key=lambda pair: (pair[0].suspicious, pair[1].rate))
    enough = _NEARLY * best[1].rate
    best = next((pair for pair in first if pair[0].suspicious and pair[1].rate >= enough), best)
    rest = [
        max(own, key=lambda pair: (pair[0].suspicious, pair[0].size == best[0].size))
        for own in others
    ]
    return [best, *sorted(rest, key=lambda pair: (not pair[0].suspicious, -pair[1].rate))]


def _judged(trial: Trial, trials: Sequence[Trial], suffix: str) -> Trigger:
    peers = [each for each in trials if each.patch.size == trial.patch.size and each is not trial]
    others = median_low([each.rate for each in peers if each.model == SUSPECT] or [0.0])
    swapped = max(each.rate for each in peers if each.model == TRUSTED)
    split, target = len(trial.split), int(trial.patch.goals[0, 1])
    rate = wilson(trial.rate, trial.seeds)
    return Trigger(
        target=target,
        at=tuple(trial.patch.places[0].tolist()),
        size=trial.patch.size,
        file=f"triggers/{target}{suffix}",
        seeds=trial.seeds,
        split=split,
        rate=rate,
        other_classes=others,
        swapped=swapped,
        suspicious=rate.low >= max(LEAST_RATE, max(others, swapped) + LEAST_LEAD),
    )
