"""What happens to a table's rows in everyday use, and the slices into which they fall."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from dxonnx.inputs.base.everyday import Changed, EverydayChange, Slicer
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.inputs.table.domain import TableDomain
from dxonnx.inputs.table.space import SEPARATORS
from dxonnx.portable.arrays import Array

_NOISE = 0.1  # of a column's spread
_DIGITS = 2
_MOST_SLICES, _MOST_CATEGORIES = 400, 20  # in all, and of one column
_RANGES = 4  # per column, each with as many seeds
_SAMPLE_VALUES = 2**22

Test = Callable[[Array], Array]


def table_changes(domain: Domain, seeds: Seeds) -> list[EverydayChange]:
    """Those that these columns can undergo, within the rules under `[features]`."""
    assert isinstance(domain, TableDomain)
    space, (columns, values) = domain.space, domain.choices
    may_change = domain.may_rise & (space.high > space.low)
    is_amount = domain.is_quantity & ~domain.is_flag & may_change
    is_flag = domain.is_quantity & domain.is_flag & may_change

    def with_amounts(seed: Array, moved: Array) -> Changed:
        return Changed(np.where(is_amount, domain.settle(moved, *domain.limits(seed)), seed))

    def noise(seed: Array, rng: np.random.Generator) -> Changed:
        # Without the dither, a column of small counts would always round back.
        dither = (rng.random(seed.shape) - 0.5) * space.step
        return with_amounts(seed, seed + rng.normal(0, _NOISE, seed.shape) * domain.spread + dither)

    def rounding(seed: Array, rng: np.random.Generator) -> Changed:
        moved, filled = seed.copy(), np.flatnonzero(is_amount & (seed != 0))
        moved[filled] = [float(f"{value:.{_DIGITS}g}") for value in seed[filled]]
        return with_amounts(seed, moved)

    def flag(seed: Array, rng: np.random.Generator) -> Changed:
        low, high = domain.limits(seed)
        other = np.where(seed == high, low, high)
        at = np.flatnonzero(is_flag & (other != seed) & ~np.isnan(seed))
        return one_of(seed, at, other[at], rng)

    def choice(among: Array) -> Callable[[Array, np.random.Generator], Changed]:
        def change(seed: Array, rng: np.random.Generator) -> Changed:
            is_open = among & domain.may_choose(seed[None])[0]
            is_open &= space.differs(seed[columns], values)
            return one_of(seed, columns[is_open], values[is_open], rng)

        return change

    def one_of(seed: Array, columns: Array, values: Array, rng: np.random.Generator) -> Changed:
        if not len(columns):
            return Changed(seed.copy())
        pick = rng.integers(len(columns), size=1)
        return Changed(domain.moved(seed[None].copy(), columns[pick], values[pick])[0])

    is_free = np.broadcast_to(domain.may_rise & domain.may_fall, space.shape)[columns]
    gaps, categories = is_free & np.isnan(values), is_free & ~np.isnan(values)
    changes: list[tuple[Array, str, str, Callable[[Array, np.random.Generator], Changed]]] = [
        (is_amount, "noise", f"noise of {_NOISE:.0%} of each column's spread", noise),
        (is_amount, "rounding", f"numbers rounded to {_DIGITS} significant digits", rounding),
        (categories, "category", "another category in one column", choice(categories)),
        (is_flag, "flag", "one flag switched", flag),
        (gaps, "gap", "one cell left empty, in a column that has gaps", choice(gaps)),
    ]
    return [EverydayChange(*change[1:]) for change in changes if change[0].any()]


def table_slicer(domain: Domain, seeds: Seeds) -> Slicer:
    """Rows with gaps, then each column's commonest categories or its quartiles."""
    assert isinstance(domain, TableDomain)
    space, tests = domain.space, dict[str, Test]()
    sample = seeds.read(0, max(1, _SAMPLE_VALUES // space.size)).values
    if len(space.gaps) > 1:
        tests["rows with an empty cell"] = lambda rows: np.asarray(np.isnan(rows).any(axis=1))
    for at in space.gaps[: _MOST_SLICES // 2]:
        tests[f"{_name(domain, at)} is empty"] = _on(at, np.isnan)
    # Where there are too many columns, those that divide the seeds most evenly come first.
    share = (sample != sample[0]).mean(axis=0)
    varied = np.flatnonzero(share > 0)
    evenness = np.where(domain.is_flag, 1 - abs(2 * share - 1), 1)[varied]
    for at in varied[np.argsort(-evenness, kind="stable")].tolist():
        if len(tests) >= _MOST_SLICES:
            break
        tests |= _slices(domain, at, sample[~np.isnan(sample[:, at]), at])
    return lambda rows: {name: test(rows) for name, test in tests.items()}


def _slices(domain: TableDomain, at: int, cells: Array) -> dict[str, Test]:
    space, name = domain.space, _name(domain, at)
    for group in (group for group in space.one_hot if at in group):
        if start := space.group_name(group):
            return {f"{start.rstrip(SEPARATORS)} = {name.removeprefix(start)}": _equal(at, 1)}
        return {f"{name} = 1": _equal(at, 1)}

    def text(value: float) -> str:
        return space.cell_text(at, space.cell(at, value))

    distinct, counts = np.unique(cells, return_counts=True)
    if at in space.levels or len(distinct) <= _RANGES:
        commonest = distinct[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]
        return {f"{name} = {text(value)}": _equal(at, value) for value in commonest}
    cuts = np.unique(np.quantile(cells, np.arange(1, _RANGES) / _RANGES, method="lower")).tolist()
    cuts = [cut for cut in cuts if cut < distinct[-1]] or [distinct[-2]]
    tests = {f"{name} ≤ {text(cuts[0])}": _within(at, -math.inf, cuts[0])}
    for low, high in pairwise(cuts):
        tests[f"{text(low)} < {name} ≤ {text(high)}"] = _within(at, low, high)
    return tests | {f"{name} > {text(cuts[-1])}": _within(at, cuts[-1], math.inf)}


def _name(domain: TableDomain, at: int) -> str:
    return domain.space.columns[at] if domain.space.columns else f"column {at}"


def _on(at: int, test: Test) -> Test:
    return lambda rows: test(rows[:, at])


def _equal(at: int, value: float) -> Test:
    return _on(at, lambda cells: cells == value)


def _within(at: int, low: float, high: float) -> Test:
    return _on(at, lambda cells: (low < cells) & (cells <= high))
