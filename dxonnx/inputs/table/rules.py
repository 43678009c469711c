"""Learn from a table's rows what a row can be: bounds, decimals, spreads and one-hot groups."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from dxonnx.inputs.table.one_hot import one_hot_groups
from dxonnx.inputs.table.space import ANY_DECIMALS, MOST_DECIMALS, TableSpace
from dxonnx.io.arrays.stored import StoredArray
from dxonnx.io.arrays.survey import Survey
from dxonnx.portable.arrays import Array

# Some of a table's cells that are neither empty nor left out as zero: their columns and values.
Entries = tuple[Array, Array]


def bounded_space(survey: Survey, width: int, columns: tuple[str, ...] = ()) -> TableSpace:
    is_empty = survey.low > survey.high
    low, high = np.where(is_empty, 0.0, survey.low), np.where(is_empty, 0.0, survey.high)
    whole = survey.whole
    if whole.all() and low.min() >= 0 and high.max() <= 1:
        # In a table of flags, one that no seed happens to set can still be set.
        low, high, whole = np.array(0.0), np.array(1.0), np.array(True)
    levels = dict.fromkeys(np.flatnonzero(is_empty).tolist(), ())
    real = np.dtype(np.float64)
    return TableSpace(
        (width,), real, low, high, whole, columns=columns, gaps=survey.gaps, levels=levels
    )


def table_space(
    array: StoredArray, survey: Survey, columns: tuple[str, ...], codes: Sequence[int] = ()
) -> TableSpace:
    """`codes` are the columns that hold categories."""
    space, single = bounded_space(survey, array.shape[1], columns), array.dtype == np.float32
    if space.low.ndim:
        counts = np.full(space.size, len(array))
        for _, block in array.blocks() if space.gaps else ():
            counts -= np.isnan(block).sum(axis=0)
        entries = (_entries(block) for _, block in array.blocks())
        space = measured(space, entries, counts, single)
    groups = one_hot_groups(array, survey, columns, codes)
    unset = [at for group in groups for at in group if survey.high[at] == 0]
    if unset and not space.high.ndim:  # but a category must occur
        space = replace(space, high=np.where(np.isin(np.arange(space.size), unset), 0.0, 1.0))
    return replace(space, one_hot=groups)


def measured(
    space: TableSpace, entries: Iterable[Entries], counts: Array, single: bool
) -> TableSpace:
    """With each column's decimals, mean and spread. `counts` are its cells that are not empty."""
    # The sums are of shares of the range, which neither overflow nor lose the small digits.
    size, unit = space.size, np.maximum(space.high / 2 - space.low / 2, 1e-300)
    seen, sums, squares = np.zeros((3, size))
    decimals = np.zeros(size, int)
    for columns, values in entries:
        shares = (values / 2 - space.low[columns] / 2) / unit[columns]
        seen += np.bincount(columns, minlength=size)
        sums += np.bincount(columns, shares, size)
        squares += np.bincount(columns, shares**2, size)
        is_open = ~space.whole[columns] & (decimals[columns] <= MOST_DECIMALS)
        columns, values = columns[is_open], values[is_open]
        while len(columns):
            with np.errstate(over="ignore"):
                near = np.rint(values * 10.0 ** decimals[columns]) / 10.0 ** decimals[columns]
                longer = (near.astype(np.float32) if single else near) != values
            decimals[np.unique(columns[longer])] += 1
            longer &= decimals[columns] <= MOST_DECIMALS
            columns, values = columns[longer], values[longer]
    zero = np.where(counts > seen, -space.low / 2, 0) / unit
    mean = (sums + (counts - seen) * zero) / np.maximum(counts, 1)
    variance = (squares + (counts - seen) * zero**2) / np.maximum(counts, 1) - mean**2
    decimals[space.whole | (decimals > MOST_DECIMALS)] = ANY_DECIMALS
    return replace(
        space,
        decimals=decimals,
        single=single and bool((decimals >= 0).any()),
        mean=(space.low / 2 + mean * unit) * 2,
        spread=np.sqrt(np.maximum(variance, 0)) * 2 * unit,
    )


def _entries(block: Array) -> Entries:
    rows, columns = np.nonzero((block != 0) & ~np.isnan(block))
    return columns, block[rows, columns].astype(np.float64)
