"""Running sums over seeds, and the intervals that follow from them. Memory stays flat."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.audit.compare.measures import MEASURES
from dxonnx.core.intervals import Z, mean_drift, student, wilson
from dxonnx.core.records.comparison import Accuracy, Estimate
from dxonnx.portable.arrays import Array

TAIL = 2048  # the seeds with the most drift are kept, to be judged once the spread is known

_FIELDS = MEASURES.names or ()
# The most drift that there can be. Values have no limit.
_MOST_DRIFT = {"classes": 1, "labels": 1, "boxes": 1, "masks": 1, "picture": 1, "embedding": 2}
_MOST_DRIFT |= {"tags": 1, "span": 1}
_SWAMPING = 3  # no change counts for more than this many times the typical change's own drift
# Beside these, changes such as rounding or another style often do nothing. So where there are too
# few changes for the median to be typical, it counts as no less than the own drift under these.
_BASIC_CHANGES, _ENOUGH_CHANGES = ("noise", "typo"), 6


@dataclass(frozen=True)
class Mean:
    """Of one measure, over the seeds to which it applies."""

    count: int
    total: float
    squares: float

    def __sub__(self, part: "Mean") -> "Mean":
        return Mean(self.count - part.count, self.total - part.total, self.squares - part.squares)

    @property
    def value(self) -> float:
        return self.total / self.count if self.count else 0.0

    @property
    def error(self) -> float:
        """The standard error. One seed shows no spread, so it counts as wholly uncertain."""
        if self.count < 2:
            return abs(self.value)
        return math.sqrt(max(self.squares / self.count - self.value**2, 0) / (self.count - 1))

    def positive(self) -> Estimate | None:
        """For an own drift. A few seeds make up most of it, so the interval is on a log scale."""
        if not self.count:
            return None
        return _on_log_scale(self.value, self.error / self.value if self.total else 0, self.count)

    def share(self) -> Estimate | None:
        """For a measure that is 0 or 1."""
        return wilson(self.value, self.count) if self.count else None

    def paired(self) -> Estimate:
        """For a measure that is -1, 0 or 1: Bonett and Price's interval."""
        count = self.count + 2
        centre, discordant = self.total / count, (self.squares + 2) / count
        half = Z * math.sqrt((discordant - centre**2) / count)
        low, high = min(centre - half, self.value), max(centre + half, self.value)
        return Estimate(value=self.value, low=max(low, -1), high=min(high, 1))


class Sums:
    """Of `MEASURES`, over some seeds under one condition."""

    def __init__(self, most_drift: float = math.inf) -> None:
        self.most_drift = most_drift
        self.tail = np.empty(0, MEASURES)
        self._sums = np.zeros((3, len(_FIELDS)))

    def add(self, measures: Array) -> None:
        values = measures[..., None].view(np.float64)
        applies = ~np.isnan(values)
        values = np.where(applies, values, 0)
        self._sums += [applies.sum(axis=0), values.sum(axis=0), np.square(values).sum(axis=0)]

    def keep_tail(self, measures: Array) -> None:
        least = self.tail["drift"][-1] if len(self.tail) == TAIL else 0
        rows = np.concatenate([self.tail, measures[measures["drift"] > least]])
        self.tail = rows[np.argsort(-rows["drift"], kind="stable")[:TAIL]]

    def __getitem__(self, field: str) -> Mean:
        count, total, squares = self._sums[:, _FIELDS.index(field)].tolist()
        return Mean(int(count), total, squares)

    @property
    def seeds(self) -> int:
        return self["flipped"].count

    def measures(self) -> dict[str, Any]:
        """The fields of a stored `Measures`."""
        drift, lost, accuracy = self["drift"], self["lost"], None
        if lost.count:
            accuracy = Accuracy(
                seeds=lost.count,
                reference=self["reference_right"].value,
                candidate=self["candidate_right"].value,
                drop=lost.paired(),
            )
        return {
            "seeds": self.seeds,
            "drift": mean_drift(drift.total, drift.squares, drift.count, self.most_drift)
            if drift.count
            else None,
            "flips": self["flipped"].share(),
            "flipped": int(self["flipped"].total),
            "nonfinite": int(self["nonfinite"].total),
            "reference_nonfinite": int(self["reference_nonfinite"].total),
            "accuracy": accuracy,
        }


class PairSums:
    """All that a verdict rests on. Each seed counts once, with its mean over the conditions."""

    def __init__(self, changes: Sequence[str], reads: str) -> None:
        """`changes` names the everyday changes, and `reads` the kind of answer."""
        self._changes = changes
        self.reads, most = reads, _MOST_DRIFT.get(reads, math.inf)
        self.conditions = [Sums(most) for _ in range(len(self._changes) + 1)]
        self.calls: dict[str, Sums] = {}  # the other ways of calling, which no ratio includes
        self.by_seed = Sums()
        self.largest_rounding = self.widest_spread = 0.0
        self.repeated = 0  # seeds that equal an earlier one
        self.is_apart = False  # the raw outputs differ by more than rounding, so it is not `same`
        # Of each seed's 1, its drift under each condition, and its own drift under each change.
        self._products = np.zeros((2 * len(self.conditions), 2 * len(self.conditions)))

    def add(self, measures: Array) -> None:
        """`measures` has the shape `(seeds, conditions)`."""
        for sums, column in zip(self.conditions, measures.T, strict=True):
            sums.add(column)
        means = np.empty(len(measures), MEASURES)
        for field in _FIELDS:
            with np.errstate(invalid="ignore"):
                applies = (~np.isnan(measures[field])).sum(axis=1)
                means[field] = np.nansum(measures[field], axis=1) / applies
        self.by_seed.add(means)
        self._note_rounding(measures)
        drift, own, unchanged = (
            measures["drift"],
            measures["own_drift"][:, 1:],
            measures[:, 0].copy(),
        )
        if self._changes:  # how fragile each seed is
            unchanged["own_drift"] = np.sort(own, axis=1)[:, (len(self._changes) - 1) // 2]
        self.conditions[0].keep_tail(unchanged)
        widest = np.nanmax(unchanged["reference_spread"], initial=0)
        self.widest_spread = max(self.widest_spread, float(widest))
        drift = np.where(np.isnan(drift), means["drift"][:, None], drift)
        own = np.where(np.isnan(own), means["own_drift"][:, None], own)
        rows = np.column_stack([np.ones(len(measures)), drift, own])
        rows = rows[~np.isnan(rows).any(axis=1)]
        self._products += rows.T @ rows

    def add_call(self, name: str, measures: Array) -> None:
        """`measures` has an entry for each seed that was tried in that way."""
        sums = self.calls.setdefault(name, Sums(self.conditions[0].most_drift))
        sums.add(measures)
        sums.keep_tail(measures)
        self._note_rounding(measures)

    def _note_rounding(self, measures: Array) -> None:
        largest = np.nanmax(measures["rounding"], initial=0)
        self.largest_rounding = max(self.largest_rounding, float(largest))

    @property
    def distinct(self) -> int:
        """How many different seeds were measured, at least."""
        count = self.conditions[0]["drift"].count
        return max(count - self.repeated, min(count, 1))

    @property
    def parts(self) -> list[Sums]:
        return [*self.conditions, *self.calls.values()]

    def total(self, field: str) -> float:
        """Over all inputs."""
        return sum(sums[field].total for sums in self.parts)

    def ratio(self) -> Estimate | None:
        """The candidate's drift over the reference's own."""
        weights = np.append(1, self._weights())
        return self._over_own(weights / weights.sum())

    def unchanged_ratio(self) -> Estimate | None:
        """The same for the unchanged seeds alone. Changes can move a seed away from a fault."""
        return self._over_own(np.eye(len(self.conditions))[0])

    def yardstick(self) -> float:
        """The own drift by which the ratios divide."""
        totals, count = self._products[0, len(self.conditions) + 1 :], self._products[0, 0]
        return float(self._weights() @ totals / max(count * len(totals), 1))

    def _weights(self) -> Array:
        """Of each everyday change: 1, unless its own drift would swamp that of the others."""
        own = self._products[0, len(self.conditions) + 1 :]
        if not len(moving := np.sort(own[own > 0])):
            return np.ones(len(own))
        typical = moving[len(moving) // 2]
        if len(moving) < _ENOUGH_CHANGES:
            basic = own[np.isin(self._changes, _BASIC_CHANGES)]
            typical = basic.max(initial=moving[(len(moving) - 1) // 2])
        return np.asarray(_SWAMPING * typical / np.maximum(own, _SWAMPING * typical))

    def _over_own(self, weights: Array) -> Estimate | None:
        """For a weighted mean of the conditions' drifts, by the delta method on a log scale."""
        above, below = np.zeros((2, len(self._products)))
        above[1 : len(weights) + 1] = weights
        below[len(weights) + 1 :] = self._weights() / max(len(self._changes), 1)
        totals = self._products[0]
        count, drift, own = float(totals[0]), float(above @ totals), float(below @ totals)
        if count and not drift:
            return Estimate(value=0, low=0, high=0)
        if own <= drift * 1e-12:
            return None
        slope = above / drift - below / own
        variance = max(float(slope @ self._products @ slope), 0)
        error = math.sqrt(variance * count / (count - 1)) if count > 1 else 1
        return _on_log_scale(drift / own, error, int(count))


def _on_log_scale(value: float, relative_error: float, count: int) -> Estimate:
    factor = math.exp(student(max(count - 1, 1), 0.975) * relative_error)
    return Estimate(value=value, low=value / factor, high=value * factor)
