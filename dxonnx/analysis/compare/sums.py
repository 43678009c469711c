"""Running sums over seeds, and the intervals that follow from them. Memory stays flat."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from scipy.special import stdtrit

from dxonnx.analysis.compare.measures import MEASURES
from dxonnx.analysis.intervals import Z, wilson
from dxonnx.run_folder.comparison import Accuracy, Estimate
from dxonnx.types import Array

_FIELDS = MEASURES.names or ()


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
        """For a drift. A few seeds often make up most of it, so the interval is on a log scale."""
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

    def __init__(self) -> None:
        self._sums = np.zeros((3, len(_FIELDS)))

    def add(self, measures: Array) -> None:
        values = structured_to_unstructured(measures)
        applies = ~np.isnan(values)
        values = np.where(applies, values, 0)
        self._sums += [applies.sum(axis=0), values.sum(axis=0), np.square(values).sum(axis=0)]

    def __getitem__(self, field: str) -> Mean:
        count, total, squares = self._sums[:, _FIELDS.index(field)].tolist()
        return Mean(int(count), total, squares)

    @property
    def seeds(self) -> int:
        return self["flipped"].count

    def measures(self) -> dict[str, Any]:
        """The fields of a stored `Measures`."""
        lost, accuracy = self["lost"], None
        if lost.count:
            accuracy = Accuracy(
                seeds=lost.count,
                reference=self["reference_right"].value,
                candidate=self["candidate_right"].value,
                drop=lost.paired(),
            )
        return {
            "seeds": self.seeds,
            "drift": self["drift"].positive(),
            "flips": self["flipped"].share(),
            "flipped": int(self["flipped"].total),
            "nonfinite": int(self["nonfinite"].total),
            "reference_nonfinite": int(self["reference_nonfinite"].total),
            "accuracy": accuracy,
        }


class PairSums:
    """All that a verdict rests on. Each seed counts once, with its mean over the conditions."""

    def __init__(self, conditions: int) -> None:
        self.conditions = [Sums() for _ in range(conditions)]
        self.by_seed = Sums()
        self.largest_rounding = 0.0
        self._products = np.zeros((3, 3))  # of each seed's 1, drift and own drift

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
        largest = np.nanmax(measures["rounding"], initial=0)
        self.largest_rounding = max(self.largest_rounding, float(largest))
        rows = np.column_stack([np.ones(len(means)), means["drift"], means["own_drift"]])
        rows = rows[~np.isnan(rows).any(axis=1)]
        self._products += rows.T @ rows

    def total(self, field: str) -> float:
        """Over all inputs."""
        return sum(sums[field].total for sums in self.conditions)

    def ratio(self) -> Estimate | None:
        """The candidate's drift over the reference's own, by the delta method on a log scale."""
        count, drift, own = self._products[0].tolist()
        if own <= drift * 1e-12:
            return None
        if not drift:
            return Estimate(value=0, low=0, high=0)
        slope = np.array([0, 1 / drift, -1 / own])
        variance = max(float(slope @ self._products @ slope), 0)
        error = math.sqrt(variance * count / (count - 1)) if count > 1 else 1
        return _on_log_scale(drift / own, error, int(count))


def _on_log_scale(value: float, relative_error: float, count: int) -> Estimate:
    factor = math.exp(stdtrit(max(count - 1, 1), 0.975) * relative_error)
    return Estimate(value=value, low=value / factor, high=value * factor)
