"""All that a constraint allows for one seed: as a list of its settings, or inside some boxes.

The grid of a search leaves settings out, so nothing here relies on it. Either form may hold more
than `Constraint.measure` allows, and never less.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, combinations, pairwise, product

import numpy as np

from dxonnx.inputs.constraints.base import Constraint, NumericConstraint
from dxonnx.inputs.constraints.linf import Linf
from dxonnx.inputs.image.constraints.blackout import Blackout
from dxonnx.inputs.image.constraints.contrast import Contrast
from dxonnx.inputs.image.constraints.jpeg import Jpeg
from dxonnx.inputs.image.constraints.light import Light
from dxonnx.inputs.image.constraints.occlusion import Occlusion
from dxonnx.inputs.image.constraints.rectangles import rectangle_masks
from dxonnx.inputs.image.constraints.shift import Shift
from dxonnx.inputs.table.constraint import Features
from dxonnx.inputs.table.domain import TableDomain
from dxonnx.portable.arrays import Array

Box = tuple[Array, Array]  # the lowest and the highest of each value, in float64

MOST_SETTINGS = 2**22  # more would take even the smallest model over a minute
_MOST_BOXES = 2**12  # for the sets of columns; past it, one box lets every column change
_PIECES = 32  # of a range of brightness or contrast; each is bounded as a box
_OUTWARDS = 1 + 1e-9  # on a limit, so that no rounding puts an allowed value outside its box


@dataclass(frozen=True)
class Settings:
    count: int
    points: Iterable[Array]


def settings_of(constraint: Constraint, seed: Array) -> Settings | None:
    """`None` where they are not few enough to list."""
    found, seed = None, seed.astype(constraint.space.real)
    if isinstance(constraint, Blackout):
        found = _rectangles(constraint)
    elif isinstance(constraint, Shift | Jpeg) or (
        isinstance(constraint, Light) and constraint.space.is_8bit
    ):
        limit, axes = int(constraint.limit), constraint.grid.shape[1]
        marks = range(0 if isinstance(constraint, Jpeg) else -limit, limit + 1)
        points = (np.array([each], float) for each in product(marks, repeat=axes))
        found = Settings(len(marks) ** axes, points)
    elif isinstance(constraint, Features):
        found = _rows(constraint, seed)
    elif isinstance(constraint, Linf | Occlusion):
        found = _whole_points(constraint, seed)
    return found if found and found.count <= MOST_SETTINGS else None


def boxes_of(constraint: Constraint, seed: Array) -> Iterator[Box] | None:
    """`None` where the constraint is not one of boxes."""
    seed = seed.astype(constraint.space.real)
    if isinstance(constraint, Linf):
        reach = constraint.limit * constraint.scales * _OUTWARDS
        low, high = _limits(constraint, seed)
        middle = seed.astype(np.float64)
        return iter(
            [_box(constraint, seed, low.clip(middle - reach), high.clip(max=middle + reach))]
        )
    if isinstance(constraint, Occlusion):
        (low, high), (top, left, bottom, right) = _limits(constraint, seed), constraint.frame
        size = constraint.height, constraint.width
        places = product(range(top, bottom - size[0] + 1), range(left, right - size[1] + 1))
        masks = (rectangle_masks(np.array([(*at, *size)]), seed.shape)[0] for at in places)
        return (_within(constraint, seed, mask, low, high) for mask in masks)
    if isinstance(constraint, Features) and constraint.space.is_plain:
        return _column_boxes(constraint, seed)
    if isinstance(constraint, Light | Contrast):  # each pixel moves one way as the setting rises
        marks = np.linspace(-constraint.limit, constraint.limit, _PIECES + 1)
        images = (constraint.render(seed[None], np.full((1, 1, 1), each))[0] for each in marks)
        pairs = (np.array(each, np.float64) for each in pairwise(images))
        return ((each.min(axis=0), each.max(axis=0)) for each in pairs)
    return None


def points_at(constraint: Constraint, seed: Array, values: Array) -> Array | None:
    """The constraint's points nearest to some values from its boxes, if values are its points."""
    if not isinstance(constraint, Linf | Occlusion | Features):
        return None
    seeds = seed[None].astype(constraint.space.real)
    if isinstance(constraint, Linf):
        low, high = constraint.box(seeds, np.zeros(seeds.shape))
    else:
        low, high = constraint.domain.limits(seeds)
    return constraint.domain.settle(values, low, high).astype(constraint.space.real)


def _limits(constraint: NumericConstraint, seed: Array) -> Box:
    """A table's choices can take a value past the limits of its quantities."""
    domain = constraint.domain
    low, high = (
        np.broadcast_to(x, (1, *seed.shape))[0].astype(np.float64)
        for x in domain.limits(seed[None])
    )
    if isinstance(domain, TableDomain):
        is_open = domain.may_choose(seed[None])[0]
        columns, values = (each[is_open] for each in domain.choices)
        np.fmin.at(low, columns, values)
        np.fmax.at(high, columns, values)
        for group in domain.groups:
            if np.isin(group, columns).any():
                low[group] = np.minimum(low[group], 0)
                high[group] = np.maximum(high[group], 1)
    return low, high


def _box(constraint: NumericConstraint, seed: Array, low: Array, high: Array) -> Box:
    whole = constraint.space.whole
    low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
    return np.minimum(low, seed), np.maximum(high, seed)


def _within(
    constraint: NumericConstraint, seed: Array, mask: Array, low: Array, high: Array
) -> Box:
    return _box(constraint, seed, np.where(mask, low, seed), np.where(mask, high, seed))


def _fields(domain: TableDomain) -> list[Array]:
    """The cells that count as one column."""
    grouped = {at for group in domain.groups for at in group.tolist()}
    return domain.groups + [np.array([at]) for at in range(domain.space.size) if at not in grouped]


def _column_boxes(constraint: Features, seed: Array) -> Iterator[Box]:
    low, high = _limits(constraint, seed)
    fields = [each for each in _fields(constraint.domain) if (low[each] < high[each]).any()]
    count = min(constraint.columns, len(fields))
    if math.comb(len(fields), count) > _MOST_BOXES:
        count = len(fields)
    for chosen in combinations(fields, count):
        mask = np.isin(np.arange(len(seed)), np.concatenate([[], *chosen]))
        yield _within(constraint, seed, mask, low, high)


def _rectangles(constraint: Blackout) -> Settings | None:
    """One that reaches past the edge or lies between pixels blackens what one of these does."""
    spans = [
        [(at, extent) for extent in range(1, most + 1) for at in range(side - extent + 1)]
        for side, most in zip(constraint.space.shape[:2], constraint.size, strict=True)
    ]
    count, repeats = len(spans[0]) * len(spans[1]), constraint.repeats
    if count > MOST_SETTINGS:
        return None
    every = ((top, left, height, width) for (top, height), (left, width) in product(*spans))

    def points() -> Iterator[Array]:
        rectangles = list(every)
        for taken in range(1, repeats + 1):
            for chosen in combinations(rectangles, taken):
                yield np.array([*chosen, *[(0, 0, 0, 0)] * (repeats - taken)], float)

    return Settings(sum(math.comb(count, taken + 1) for taken in range(repeats)), points())


def _whole_points(constraint: Linf | Occlusion, seed: Array) -> Settings | None:
    count = 0
    for low, high in boxes_of(constraint, seed) or ():
        moves = low < high
        widths = (high - low + 1)[moves]
        if (moves & ~constraint.space.whole).any() or np.log2(widths).sum() > 32:
            return None
        count += int(widths.prod())

    def points() -> Iterator[Array]:
        for low, high in boxes_of(constraint, seed) or ():
            moves = low < high
            for values in product(*map(np.arange, low[moves], high[moves] + 1)):
                point = seed.copy()
                point[moves] = values
                yield point

    return Settings(count, points())


def _rows(constraint: Features, seed: Array) -> Settings | None:
    domain, space = constraint.domain, constraint.space
    low, high = (np.broadcast_to(each, (1, space.size))[0] for each in domain.limits(seed[None]))
    is_open = domain.may_choose(seed[None])[0]
    columns, values = (each[is_open] for each in domain.choices)
    options: list[tuple[Array, Array]] = []  # a field's cells, and the other values they may hold
    for field in _fields(domain):
        at = int(field[0])
        if len(field) > 1:
            own = np.eye(len(field)) if np.isin(field, columns).any() else seed[None, field]
        else:
            own = values[columns == at]
            if domain.is_quantity[at] and low[at] <= high[at]:
                steps = np.zeros(1)
                if low[at] < high[at]:
                    step = space.step[at]
                    if high[at] - low[at] >= step * MOST_SETTINGS:
                        return None
                    steps = np.arange(np.floor(low[at] / step), np.ceil(high[at] / step) + 1) * step
                steps = space.rounded(steps, at).clip(low[at], high[at])
                own = np.concatenate([own, steps, [low[at], high[at]]])
            own = np.unique(own)[:, None]
        if len(own := own[space.differs(own, seed[field]).any(axis=1)]):
            options.append((field, own))
    ways = [1] + [0] * min(constraint.columns, len(options))  # by the number of columns changed
    for _, own in options:
        ways = [now + fewer * len(own) for now, fewer in zip(ways, [0, *ways], strict=False)]

    def points() -> Iterator[Array]:
        for chosen in chain(*(combinations(options, count) for count in range(1, len(ways)))):
            cells = np.concatenate([field for field, _ in chosen])
            for parts in product(*(own for _, own in chosen)):
                row = seed.copy()
                row[cells] = np.concatenate(parts)
                yield row

    return Settings(sum(ways[1:]), points())
