"""Find the groups of 0/1 columns that stand for one category."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from dxonnx.inputs.table.space import SEPARATORS
from dxonnx.io.arrays.stored import StoredArray
from dxonnx.io.arrays.survey import Survey
from dxonnx.portable.arrays import Array

_MOST_FLAGS, _SAMPLE_VALUES = 10_000, 2**22
_CONVINCING_ROWS = 16  # in fewer, unrelated flags can exclude each other by chance


def one_hot_groups(
    array: StoredArray, survey: Survey, names: Sequence[str], codes: Sequence[int]
) -> tuple[tuple[int, ...], ...]:
    """Columns whose names start alike, or else neighbours, of which each row sets exactly one.

    Where their names start alike, some rows may set none: a baseline, or an empty cell.
    """
    is_flag = survey.whole & (survey.low >= 0) & (survey.high <= 1) & (survey.low <= survey.high)
    is_flag[[*survey.gaps, *codes]] = False
    if not 2 <= is_flag.sum() <= _MOST_FLAGS:
        return ()
    is_set = (array[: max(1, _SAMPLE_VALUES // array.shape[1])] == 1).T
    alike = _named_alike(names, is_flag)
    is_convincing = is_set.shape[1] >= _CONVINCING_ROWS
    groups: list[tuple[int, ...]] = []

    def take(group: Sequence[int], least: float) -> None:
        own = is_set[list(group)]
        counts, occurring = own.sum(axis=0), own.any(axis=1).sum()
        is_one = counts.max() == 1 and counts.mean() >= least and occurring >= 2
        if is_one and is_flag[list(group)].all():
            groups.append(tuple(group))
            is_flag[list(group)] = False

    for group in alike:
        take(group, 1)
    for run in _runs(is_set, is_flag) if is_convincing else ():
        take(run, 1)
    for group in alike if is_convincing else ():
        take(group, 1 / 3)
    return tuple(sorted(groups))


def _named_alike(names: Sequence[str], is_flag: Array) -> list[list[int]]:
    """The flags that share each start of a name, the shortest start first."""
    sharing = defaultdict(list)
    for at in np.flatnonzero(is_flag).tolist() if names else ():
        for cut, sign in enumerate(names[at][1:], 2):
            if sign in SEPARATORS:
                sharing[names[at][:cut]].append(at)
    return [sharing[start] for start in sorted(sharing, key=len) if len(sharing[start]) > 1]


def _runs(is_set: Array, is_flag: Array) -> Iterator[range]:
    """Neighbouring flags that between them are set once in each row."""
    counts = is_set.sum(axis=1)
    totals = np.concatenate([[0], np.cumsum(counts)])
    stops = np.searchsorted(totals, totals[:-1] + is_set.shape[1])
    for start, stop in enumerate(stops.tolist()):
        is_exact = stop < len(totals) and totals[stop] - totals[start] == is_set.shape[1]
        if is_exact and counts[start] and is_flag[start:stop].all():
            yield range(start, stop)
