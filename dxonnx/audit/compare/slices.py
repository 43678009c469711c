"""Find the groups of seeds, such as classes, on which a candidate fares worst."""

import math
from collections import defaultdict

from dxonnx.audit.compare.sums import Sums
from dxonnx.core.intervals import student
from dxonnx.core.records.comparison import Slice
from dxonnx.portable.arrays import Array

_FEWEST_SEEDS, _KEPT = 5, 8
_CHANCE = 0.05  # that any group stands out when none is worse than the others


class Slices:
    def __init__(self) -> None:
        self._sums: dict[str, Sums] = defaultdict(Sums)

    def add(self, masks: dict[str, Array], measures: Array) -> None:
        for name, mask in masks.items():
            if mask.any():
                self._sums[name].add(measures[mask])

    def worst(self, whole: Sums) -> list[Slice]:
        """Those with more drift than the seeds as a whole, the ones that stand out first."""
        sizeable = {k: own for k, own in self._sums.items() if own["drift"].count >= _FEWEST_SEEDS}
        for own in sizeable.values():
            own.most_drift = whole.most_drift
        ranked = [
            (_stands_out(own, whole, len(sizeable)), own["drift"].value, name)
            for name, own in sizeable.items()
            if own["drift"].value > whole["drift"].value and own.seeds < whole.seeds
        ]
        return [
            Slice(name=name, stands_out=stands_out, **sizeable[name].measures())
            for stands_out, _, name in sorted(ranked, reverse=True)[:_KEPT]
        ]


def _stands_out(part: Sums, whole: Sums, groups: int) -> bool:
    """Welch's test of its drift against that of the other seeds, with Bonferroni's correction."""
    own, rest = part["drift"], whole["drift"] - part["drift"]
    if rest.count < _FEWEST_SEEDS:
        return False
    least = student(min(own.count, rest.count) - 1, 1 - _CHANCE / groups)
    return bool(own.value - rest.value > least * math.hypot(own.error, rest.error))
