"""The rows that could exist, narrowed by the rules under `[features]`."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dxonnx.core.config import FeaturesConfig, did_you_mean
from dxonnx.core.errors import ConfigError
from dxonnx.inputs.constraints.domain import NumericDomain
from dxonnx.inputs.table.space import ANY_DECIMALS, SEPARATORS, TableSpace
from dxonnx.portable.arrays import Array


class TableDomain(NumericDomain):
    """Each column may rise, move freely or not move. Without rules, all are free.

    A *quantity* moves between its `limits`. Every other change is a *choice*: another category,
    another column of a one-hot group, or an empty cell.
    """

    space: TableSpace

    def __init__(self, space: TableSpace, rules: FeaturesConfig | None = None) -> None:
        super().__init__(space)
        self.may_rise = self.may_fall = np.array(True)
        self._max_move = np.array(math.inf)
        self._seen = space.low, space.high  # the seeds' range, which bounds may not even meet
        if rules is not None:
            self._apply(rules)
        self.groups = [np.array(group) for group in self.space.one_hot]
        self.is_quantity = np.ones(space.shape, bool)
        self.is_quantity[[*space.levels, *(at for group in self.groups for at in group)]] = False
        self._free = np.broadcast_to(self.may_rise & self.may_fall, space.shape)
        self._group_of = {at: group for group in self.groups for at in group.tolist()}
        self.choices = self._choices()

    @cached_property
    def is_flag(self) -> Array:
        flags = self.space.whole & (self.space.high - self.space.low <= 1)
        return np.broadcast_to(flags, self.space.shape)

    @cached_property
    def spread(self) -> Array:
        """Per column, the unit in which moves are measured.

        It is the standard deviation, or else a quarter of the range, and at least one step.
        """
        space = self.space
        spread = space.high / 4 - space.low / 4
        if space.spread is not None:
            spread = np.where(space.spread > 0, space.spread, spread)
        return np.where(self.is_flag | (spread <= 0), 1.0, np.maximum(spread, space.step))

    def limits(self, seeds: Array, radius: float = math.inf) -> tuple[Array, Array]:
        """`radius` is in spreads. An empty cell may be filled from around its column's mean."""
        space, start = self.space, self.starts(seeds)
        # A value that the rules already call invalid is left alone rather than silently mended.
        valid = (space.snap(start) == start) & self.is_quantity
        if space.gaps:
            valid &= self._free | ~np.isnan(seeds)
        low, high = space.low, space.high
        if radius < math.inf or np.isfinite(self._max_move).any():
            reach = np.maximum(radius * self.spread, space.step * 1.001)
            reach = np.minimum(reach, self._max_move * self.spread)
            reach = np.where(self.is_flag, 1, reach)
            low, high = space.inward(
                np.maximum(start - reach, low), np.minimum(start + reach, high)
            )
        return (
            np.where(valid & self.may_fall, low, seeds),
            np.where(valid & self.may_rise, high, seeds),
        )

    def starts(self, seeds: Array) -> Array:
        """The values from which moves are measured."""
        return np.where(np.isnan(seeds), self.space.centre, seeds) if self.space.gaps else seeds

    def settle(self, values: Array, low: Array, high: Array) -> Array:
        return np.minimum(np.maximum(self.space.rounded(values), low), high)

    def at_least_one(self, sizes: Array) -> Array:
        return np.maximum(super().at_least_one(sizes), self.space.step * (sizes > 0))

    def narrowed(self, low: Array, high: Array) -> tuple[Array, Array]:
        return self.space.inward(low, high)

    def can_move(self, size: Array | float) -> Array:
        fits = self.space.step <= np.minimum(size, self._max_move * self.spread)
        meets_seeds = (self.space.low <= self._seen[1]) & (self.space.high >= self._seen[0])
        is_open = self.is_quantity & self.may_rise & meets_seeds & (fits | self.is_flag)
        return super().can_move(size) & is_open

    @property
    def has_choice(self) -> bool:
        """Whether some seed could take one of the `choices`."""
        columns, values = self.choices
        may_rise = np.broadcast_to(self.may_rise, self.space.shape)
        varies = np.broadcast_to(self._seen[1] > self._seen[0], self.space.shape)
        is_gap = np.isnan(values)
        return bool(np.where(is_gap, self._free[columns], (may_rise & varies)[columns]).any())

    def may_choose(self, seeds: Array) -> Array:
        """Per seed, which of the `choices` are open to it."""
        columns, values = self.choices
        cells = seeds[:, columns]
        rises = np.broadcast_to(self.may_rise, self.space.shape)[columns] & (values > cells)
        is_open = self._free[columns] | (rises & ~np.isin(columns, list(self.space.categories)))
        for group in self.groups:  # the column that is set must be free to give way
            held = (seeds[:, group[~self._free[group]]] != 0).any(axis=1)
            is_open[np.ix_(held, np.isin(columns, group))] = False
        return is_open

    def moved(self, rows: Array, columns: Array, values: Array) -> Array:
        """Sets one cell of each row, in place. Within a one-hot group, that clears the others."""
        for group in self.groups:
            rows[np.ix_(np.isin(columns, group), group)] = 0
        rows[np.arange(len(rows)), columns] = values
        return rows

    def changed(self, seeds: Array, rows: Array) -> Array:
        """The cells that differ. A one-hot group is one column, so it differs as a whole."""
        changed = self.space.differs(seeds, rows)
        for group in self.groups:
            changed[..., group] = changed[..., group].any(axis=-1, keepdims=True)
        return changed

    def once(self, changed: Array) -> Array:
        """The same, with each one-hot group marked in its first column alone."""
        changed = changed.copy() if self.groups else changed
        for group in self.groups:
            changed[..., group[1:]] = False
        return changed

    def distances(self, cells: Array, values: Array, columns: Any) -> Array:
        """How far each of some cells is from a new value, in spreads. A choice counts as one."""
        was_empty = np.isnan(cells)
        start = np.where(was_empty, self.space.centre[columns], cells)
        distances = np.abs(values - start) / self.spread[columns] + was_empty
        return np.where(self.is_quantity[columns] & ~np.isnan(values), distances, 1.0)

    def allows(self, seed: Array, candidate: Array) -> bool:
        changed = self.space.differs(seed, candidate)
        fine = self.is_quantity & (self.settle(candidate, *self.limits(seed)) == candidate)
        if (fine | ~changed).all() and not self.groups:  # no choice was made
            return True
        columns, values = self.choices
        chosen = self.may_choose(seed[None])[0] & ~self.space.differs(candidate[columns], values)
        fine[columns[chosen]] = True
        for group in self.groups:
            fine[group] = fine[group].any() and np.count_nonzero(candidate[group]) == 1
        return bool((fine | ~changed).all())

    def _choices(self) -> tuple[Array, Array]:
        """The column and the new value of each choice."""
        space = self.space
        low, high = (np.broadcast_to(ends, space.shape) for ends in (space.low, space.high))
        pairs = [(at, math.nan) for at in space.gaps if at not in self._group_of]
        pairs += [(at, 1.0) for at in self._group_of if high[at] >= 1]
        for at, levels in space.levels.items():
            own = () if at in self._group_of else levels
            pairs += [(at, value) for value in own if low[at] <= value <= high[at]]
        columns, values = np.array(pairs).reshape(-1, 2).T
        return columns.astype(int), values

    def _apply(self, rules: FeaturesConfig) -> None:
        space = self.space
        self._index = {space.column_name(column): [column] for column in range(space.size)}
        if rules.one_hot is not None:
            space = self.space = replace(space, one_hot=self._listed_groups(rules.one_hot))
        for group in space.one_hot:
            self._index.setdefault(space.group_name(group).rstrip(SEPARATORS), list(group))
        # A column in neither list is frozen, unless the rules only describe groups or moves.
        if rules.increase or rules.free or (rules.one_hot is None and rules.max_move is None):
            increase, free = self._mask(rules.increase, "increase"), self._mask(rules.free, "free")
            self.may_rise = increase | free
            self.may_fall = free & ~increase if "*" in rules.free else free
        is_text = np.isin(np.arange(space.size), list(space.categories))
        for name in rules.increase:
            if name != "*" and is_text[self._index[name]].any():
                raise ConfigError(
                    f"[features] increase: the column {name!r} holds text; list it under free"
                )
        low, high = (np.broadcast_to(ends, space.shape).copy() for ends in (space.low, space.high))
        for name in sorted(rules.bounds, key=lambda name: name != "*"):
            columns = self._mask((name,), "bounds")
            if name != "*" and is_text[columns].any():
                raise ConfigError(f"[features] bounds: the column {name!r} holds text")
            low[columns & ~is_text], high[columns & ~is_text] = rules.bounds[name]
        if rules.integer is not None:
            whole = self._mask(rules.integer, "integer") | is_text
            whole[[*space.booleans, *(at for group in space.one_hot for at in group)]] = True
            decimals = np.where(space.whole, ANY_DECIMALS, space.decimals)
            space = replace(space, whole=whole, decimals=decimals)
        low, high = space.inward(low, high)
        self.space = replace(space, low=low, high=high)
        if rules.max_move is not None:
            given = rules.max_move if isinstance(rules.max_move, dict) else {"*": rules.max_move}
            self._max_move = np.full(space.shape, math.inf)
            for name in sorted(given, key=lambda name: name != "*"):
                self._max_move[self._mask((name,), "max_move")] = given[name]

    def _listed_groups(self, listed: tuple[tuple[str, ...], ...]) -> tuple[tuple[int, ...], ...]:
        space, groups = self.space, []
        is_free = space.whole & (space.low >= 0) & (space.high <= 1) & np.ones(space.size, bool)
        is_free[list(space.categories)] = False
        for names in listed:
            group = np.flatnonzero(self._mask(names, "one_hot"))
            if len(group) < 2:
                raise ConfigError("[features] one_hot: a group needs two columns or more")
            for at in group[~is_free[group]]:
                raise ConfigError(
                    f"[features] one_hot: the column {space.column_name(at)!r} holds more than "
                    "0 and 1, or is in two groups"
                )
            is_free[group] = False
            groups.append(tuple(group.tolist()))
        return tuple(groups)

    def _mask(self, names: tuple[str, ...], key: str) -> Array:
        """The columns that these names stand for. `key` is the rule that lists them."""
        mask = np.zeros(self.space.shape, bool)
        for name in names:
            if name not in self._index and name != "*":
                hint = did_you_mean(name, self.space.columns)
                if not self.space.columns:
                    hint = ' They have no header, so their columns are "0", "1" and so on.'
                raise ConfigError(f"[features] {key}: the seeds have no column {name!r}.{hint}")
            mask[self._index.get(name, slice(None))] = True
        return mask
