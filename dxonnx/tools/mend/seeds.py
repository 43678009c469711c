"""Set some seeds aside for the choice. All the others are held out for the verdict."""

from typing import NamedTuple

import numpy as np

from dxonnx.audit.compare.distinct import Distinct
from dxonnx.audit.compare.limits import Limits
from dxonnx.audit.compare.verdict import CLOSE_SEEDS, FEWEST_SEEDS
from dxonnx.core.errors import SeedError
from dxonnx.core.words import counted
from dxonnx.inputs.base.seeds import SeedBatch
from dxonnx.setup.subjects import Subjects, batches

_FEWEST_CHOSEN = 8  # with fewer, ranges and forecasts are guesses
MOST_CHOSEN = 256


class Split(NamedTuple):
    chosen: SeedBatch
    spent: Distinct  # the same seeds, which `compare` is to pass over
    held_out: int  # about how many


def spare_seeds(subjects: Subjects, limits: Limits) -> int:
    """How many seeds the choice may have. It raises if there are too few."""
    needed, distinct = FEWEST_SEEDS if limits.given() else CLOSE_SEEDS, Distinct()
    for batch in batches(subjects.seeds, subjects.window, subjects.shard_size):
        distinct.add(batch.values)
        if distinct.count >= 2 * MOST_CHOSEN:
            break
    if distinct.count < needed + _FEWEST_CHOSEN:
        count = counted(distinct.count, "seed")
        if distinct.count < len(subjects.window):
            count += " that can be read and differ from each other"
        other = f", or set a limit such as --max-drift, which needs {FEWEST_SEEDS + _FEWEST_CHOSEN}"
        if limits.given():
            other = ""
        raise SeedError(
            f"{subjects.seeds.path}: gives {count}, but mend needs {_FEWEST_CHOSEN} to choose on "
            f"and {needed} others to judge on. Give at least "
            f"{needed + _FEWEST_CHOSEN - distinct.count} more{other}."
        )
    return min(distinct.count - needed, distinct.count // 2)


def split(subjects: Subjects, count: int) -> Split:
    """The chosen seeds are spread over all of them, which may be sorted by class."""
    window, spent, found = subjects.window, Distinct(), list[SeedBatch]()
    for places in np.array_split(np.arange(window.start, window.stop), count):
        for place in places.tolist():
            batch = subjects.seeds.read(place, place + 1)
            if spent.are_new(batch.values).any():
                spent.add(batch.values)
                found.append(batch)
                break
    indices = np.concatenate([each.indices for each in found])
    chosen = SeedBatch(indices, np.concatenate([each.values for each in found]))
    return Split(chosen, spent, len(window) - len(found))
