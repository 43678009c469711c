"""The rows of a table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, Self

import numpy as np

from dxonnx.core.space import Move, NumericSpace
from dxonnx.portable.arrays import Array, Json, Tensors
from dxonnx.portable.formats import FileFormat, Npy
from dxonnx.portable.row_format import Cell, JsonRow

ANY_DECIMALS, MOST_DECIMALS = -1, 12
SEPARATORS = "_=.:- "  # between a one-hot group's name and a category
_WIDE_ROW, _SPARSE_SHARE = 1000, 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class TableSpace(NumericSpace):
    """A row is `float64`, so that large whole numbers stay exact. It holds a category as its code
    and an empty cell as NaN. The defaults are the rules of a run that recorded none."""

    kind = "table"
    default_constraints = ("features",)
    ranks = range(1, 2)
    dtypes = ("float64",)

    decimals: Array = field(default_factory=lambda: np.array(ANY_DECIMALS))
    single: bool = False  # whether fractions are held as they are in float32
    mean: Array | None = None
    spread: Array | None = None  # the standard deviation
    gaps: tuple[int, ...] = ()  # the columns that have empty cells
    booleans: tuple[int, ...] = ()
    categories: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # of text, by code
    ordered: tuple[int, ...] = ()  # the columns whose file states the order of their categories
    # For the columns that hold no quantity, the values that occur. Text has codes here.
    levels: Mapping[int, tuple[float, ...]] = field(default_factory=dict)
    one_hot: tuple[tuple[int, ...], ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether every cell is a number."""
        return not (self.gaps or self.categories)

    @property
    def file_format(self) -> type[FileFormat]:
        return Npy if self.is_plain else JsonRow

    @cached_property
    def centre(self) -> Array:
        """Per column, the valid value nearest to its mean."""
        mean = self.low / 2 + self.high / 2 if self.mean is None else self.mean
        return self.snap(np.broadcast_to(mean, self.shape))

    @cached_property
    def step(self) -> Array:
        """Per column, the distance between neighbouring values, or 0 where any will do."""
        return (self._steps_per_unit > 0) / np.maximum(self._steps_per_unit, 1)

    @cached_property
    def _steps_per_unit(self) -> Array:
        steps = np.where(self.whole, 1.0, (self.decimals >= 0) * 10.0**self.decimals)
        return np.broadcast_to(steps, self.shape)

    @cached_property
    def _named_groups(self) -> dict[int, Sequence[int]]:
        """By column, the one-hot group that it is in, if that has a name."""
        return {at: each for each in self.one_hot if self.group_name(each) for at in each}

    def group_name(self, group: Sequence[int]) -> str:
        """What the names of a one-hot group's columns start with, such as "job_", if anything."""
        names = [self.columns[at] for at in group] if self.columns else []
        shared = takewhile(lambda signs: len(set(signs)) == 1, zip(*names, strict=False))
        start = "".join(signs[0] for signs in shared)
        return start[: max(map(start.rfind, SEPARATORS)) + 1]

    def rounded(self, values: Array, columns: Any = slice(None)) -> Array:
        """With no more decimals than their columns have. `columns` says whose each value is."""
        if self.whole.all():
            return np.rint(values) + 0.0  # which turns -0 into 0
        scale = self._steps_per_unit[columns]
        with np.errstate(over="ignore", invalid="ignore"):
            near = np.rint(values * scale) / scale + 0.0
            if self.single:
                near = np.where(scale > 1, near.astype(np.float32), near)
        return near if scale.all() else np.where(scale > 0, near, values)

    def inward(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The widest bounds within these that have no more decimals than their columns."""
        below, above = self.rounded(low), self.rounded(high)
        return (
            np.where(below < low, self.rounded(below + self.step), below),
            np.where(above > high, self.rounded(above - self.step), above),
        )

    def snap(self, values: Array) -> Array:
        snapped = np.clip(self.rounded(values), self.low, self.high).astype(self.dtype, copy=False)
        for at, levels in self.levels.items():
            cells, known = snapped[..., at], np.array(levels or [np.nan])
            nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, cells)]
            snapped[..., at] = np.where(np.isnan(cells), cells, nearest)
        return snapped

    def probes(self, samples: Array) -> Array:
        """They have no gaps, since a model that cannot take one must load to be told so."""
        if self.gaps:
            samples = np.where(np.isnan(samples), self.centre, samples)
        return super().probes(samples)

    def differs(self, first: Array, second: Array) -> Array:
        """Cell by cell. Two empty cells are the same."""
        differs = first != second
        return differs & ~(np.isnan(first) & np.isnan(second)) if self.gaps else differs

    def cell(self, column: int, value: float) -> Cell:
        if math.isnan(value):
            return None
        return self.categories[column][int(value)] if column in self.categories else float(value)

    def moves(self, seed: Array, value: Array) -> list[Move]:
        changed = np.flatnonzero(self.differs(seed, value)).tolist()
        return [(at, self.cell(at, seed[at]), self.cell(at, value[at])) for at in changed]

    def named(self, batch: Array) -> Tensors:
        """The columns of text, with "" for an empty cell."""
        codes = np.nan_to_num(batch[:, list(self.categories)], nan=-1).astype(int).T
        return {
            self.column_name(at): np.array([*words, ""])[own]
            for (at, words), own in zip(self.categories.items(), codes, strict=True)
        }

    def cell_text(self, column: int, cell: Cell) -> str:
        if not isinstance(cell, float):
            return "(empty)" if cell is None else cell
        if column in self.booleans:
            return "true" if cell else "false"
        return f"{float(str(np.float32(cell))) if self.single and cell % 1 else cell:.15g}"

    def in_words(self, moves: Sequence[Move], unnamed: str = "") -> list[tuple[str, str, str]]:
        """Each move's column, old cell and new cell. Those of a named group are told as one."""
        told: dict[object, tuple[str, str, str]] = {}
        for at, old, new in moves:
            if (group := self._named_groups.get(at)) is None:
                name = self.columns[at] if self.columns else f"{unnamed}{at}"
                told[at] = name, self.cell_text(at, old), self.cell_text(at, new)
                continue
            start = self.group_name(group)
            name, before, after = told.get(group, (start.rstrip(SEPARATORS), "(none)", "(none)"))
            category = self.columns[at].removeprefix(start)
            told[group] = (name, before, category) if new else (name, category, after)
        return list(told.values())

    def sparse_entries(self, seed: Array) -> list[tuple[int, float]] | None:
        filled = np.flatnonzero(seed)
        if len(seed) < _WIDE_ROW or len(filled) > _SPARSE_SHARE * len(seed) or not self.is_plain:
            return None
        return list(zip(filled.tolist(), seed[filled].tolist(), strict=True))

    def to_json(self) -> Json:
        rules = {
            "decimals": self.decimals.tolist() if (self.decimals >= 0).any() else None,
            "single": self.single,
            "mean": None if self.mean is None else self.mean.tolist(),
            "spread": None if self.spread is None else self.spread.tolist(),
            "gaps": list(self.gaps),
            "booleans": list(self.booleans),
            "categories": [[at, list(words)] for at, words in self.categories.items()],
            "levels": [[at, list(values)] for at, values in self.levels.items()],
            "one_hot": [list(group) for group in self.one_hot],
        }
        return super().to_json() | {key: value for key, value in rules.items() if value}

    @classmethod
    def from_json(cls, data: Json) -> Self:
        plain = super().from_json(data)

        def column(at: object) -> int:
            if type(at) is not int or not 0 <= at < plain.size:
                raise ValueError("impossible column")
            return at

        def per_column(key: str) -> Array | None:
            if key not in data:
                return None
            if not np.isfinite(values := np.array(data[key], float).reshape(plain.shape)).all():
                raise ValueError(f"impossible {key}")
            return values

        decimals = per_column("decimals")
        space = replace(
            plain,
            decimals=plain.decimals if decimals is None else decimals.clip(-1, 22).astype(int),
            single=bool(data.get("single")),
            mean=per_column("mean"),
            spread=per_column("spread"),
            gaps=tuple(map(column, data.get("gaps", ()))),
            booleans=tuple(map(column, data.get("booleans", ()))),
            categories={column(at): tuple(map(str, v)) for at, v in data.get("categories", ())},
            levels={column(at): tuple(map(float, v)) for at, v in data.get("levels", ())},
            one_hot=tuple(tuple(map(column, group)) for group in data.get("one_hot", ())),
        )
        for at, words in space.categories.items():
            if not set(space.levels[at]) <= set(range(len(words))):
                raise ValueError("impossible categories")
        if any(len(group) < 2 for group in space.one_hot):
            raise ValueError("impossible one-hot group")
        return space
