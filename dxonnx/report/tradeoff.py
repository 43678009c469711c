"""Each model's size and time against its harm, as the coordinates of two plots."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from dxonnx.audit.compare.verdict import BORDER
from dxonnx.core.records.comparison import Cost, Drift, Estimate
from dxonnx.core.words import rounded
from dxonnx.report import cost
from dxonnx.report.decision import Candidate

_LABEL = 0.07, 0.1  # the room that a letter takes, as shares of a plot's width and height
_ROUND = 1, 2, 4, 6, 8, 10  # tops of an axis, whose half and quarter are round too


@dataclass(frozen=True)
class Point:
    """Coordinates run from 0 to 1, rightwards and upwards."""

    model: int
    x: float
    y: float
    span: tuple[float, float]  # the interval of `y`
    label_x: float
    title: str
    is_fit: bool


@dataclass(frozen=True)
class Plot:
    measure: str
    x_ticks: list[str]  # at 0, a half and 1
    harm: str
    y_ticks: list[str]
    border: float | None
    points: list[Point]


def plots(candidates: list[Candidate]) -> list[Plot]:
    """Harm is on a square-root scale, or one spoiled copy would flatten the others. A copy with a
    plain fault is left out, as its drift need not show the harm."""
    if not (candidates and (own := candidates[0].reference_cost)):
        return []
    by_ratio = any(each.pair.ratio for each in candidates)
    harms: dict[int, tuple[Cost, Estimate | Drift]] = {}
    for each in candidates:
        measured = each.pair.ratio if by_ratio else each.pair.unchanged.drift
        if each.cost and measured and not (each.pair.fault or each.causes):
            harms[each.pair.candidate] = each.cost, measured
    if not harms:
        return []
    harms = {candidates[0].pair.reference: (own, Estimate(value=0, low=0, high=0))} | harms
    unfit = {each.pair.candidate for each in candidates if not each.is_fit}
    # An interval may run off the plot, where it would leave the values less than half of it.
    highs = (min(each.high or 0, 4 * each.value) for _, each in harms.values())
    values = (each.value for _, each in harms.values())
    top = _ceiling(max(*highs, *values, BORDER if by_ratio else 0))

    def height(value: float | None) -> float:
        return 1 if value is None else math.sqrt(min(max(value / top, 0), 1))

    def plot(
        measure: str, of: Callable[[Cost], float | None], show: Callable[[float], str]
    ) -> Plot:
        values = {at: x for at, (spent, _) in harms.items() if (x := of(spent)) is not None}
        end, points = _ceiling(max(values.values(), default=0)), list[Point]()
        for model, value in values.items():
            harm = harms[model][1]
            x, y = value / end, height(harm.value)
            title = f"{show(value)}, harm {rounded(harm.value)}"
            span = height(harm.low), height(harm.high)
            points.append(Point(model, x, y, span, _free(x, y, points), title, model not in unfit))
        return Plot(
            measure,
            ["0", show(end / 2), show(end)],
            "Drift ÷ own drift" if by_ratio else "Drift",
            ["0", f"{top / 4:.3g}", f"{top:.3g}"],
            height(BORDER) if by_ratio else None,
            points,
        )

    both = (
        plot("Size", lambda each: each.bytes, cost.size),
        plot("Time for one input", lambda each: each.milliseconds, cost.duration),
    )
    return [each for each in both if each.points[1:]]


def _ceiling(most: float) -> float:
    if most < 1e-30:
        return 1
    power = 10.0 ** math.floor(math.log10(most))
    return next((each * power for each in _ROUND if each * power >= most), most)


def _free(x: float, y: float, earlier: list[Point]) -> float:
    """Where a point's letter covers no other letter: to its right, or else to its left."""
    taken = [at for p in earlier if abs(p.y - y) < _LABEL[1] for at in (p.label_x, p.x)]
    steps = (side * (n + 0.7) * _LABEL[0] for n in range(len(earlier) + 1) for side in (1, -1))
    places = (x + step for step in steps if 0 <= x + step <= 1 + _LABEL[0])
    return next((p for p in places if all(abs(p - t) >= 0.69 * _LABEL[0] for t in taken)), x)
