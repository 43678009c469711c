"""The seeds of `backdoor`: some on which to optimise patches, and others to measure them on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dxonnx.audit.screening import Screening, screen
from dxonnx.audit.shard import Shards
from dxonnx.audit.totals import Totals
from dxonnx.core.errors import SeedError
from dxonnx.core.records.findings import Result
from dxonnx.core.words import counted
from dxonnx.inputs.base.seeds import SeedBatch
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Array
from dxonnx.search import Evaluator
from dxonnx.setup.subjects import Subjects
from dxonnx.store.confirm import Seed

FEWEST_SEEDS = 10  # in each half
LEAST_SAMPLE, _MOST_SAMPLE, _SAMPLE_VALUES = 160, 800, 2**24
_BLOCKS = 160  # of neighbouring seeds, spread over all of them, which may be sorted by class


@dataclass(frozen=True)
class Half:
    """Its seeds are those on which the models agree."""

    seeds: Sequence[Seed]
    classes: Array
    results: Sequence[Result]  # the records of the others
    counts: Totals

    @classmethod
    def of(cls, ensemble: Ensemble, parts: Sequence[Screening]) -> Self:
        seeds = [seed for part in parts for seed in part.agreed[0]]
        classes = np.array([ensemble.oracle.predictions(seed.answers)[0] for seed in seeds], int)
        results = [result for part in parts for result in part.results]
        return cls(seeds, classes, results, sum((part.counts for part in parts), Totals()))

    @property
    def values(self) -> Array:
        return np.stack([seed.value for seed in self.seeds])


def halves(
    subjects: Subjects, ensemble: Ensemble, evaluator: Evaluator, rng: np.random.Generator
) -> tuple[Half, Half]:
    """Drawn at random from a bounded sample. A seed that occurs twice is used once."""
    window, space = subjects.window, subjects.seeds.space
    wanted = int(np.clip(_SAMPLE_VALUES // space.size, LEAST_SAMPLE, _MOST_SAMPLE))
    size = math.ceil(wanted / _BLOCKS)
    shards = Shards(subjects.seeds, window, size, subjects.labels([ensemble]))
    count = min(len(shards.ranges), math.ceil(wanted / size))
    numbers = np.linspace(0, len(shards.ranges), count, endpoint=False).astype(int).tolist()
    blocks = [shards.batch(number) for number in numbers]
    values = np.concatenate([block.values for block in blocks])
    indices = np.concatenate([block.indices for block in blocks])
    distinct = rng.permutation(list({own.tobytes(): at for at, own in enumerate(values)}.values()))
    skipped = [each for block in blocks for each in block.skipped]
    found = []
    for rows, unread in zip(np.array_split(distinct, 2), ([], skipped), strict=True):
        batch = SeedBatch(indices[np.sort(rows)], values[np.sort(rows)], unread)
        screened = [screen([ensemble], evaluator, shards.of(batch))] if len(rows) else []
        found.append(Half.of(ensemble, screened))
    _check(subjects, found, len(distinct))
    return found[0], found[1]


def open_classes(both: Sequence[Half], width: int) -> Array:
    """The classes to which enough seeds could still be moved."""
    others = [len(half.classes) - np.bincount(half.classes, minlength=width) for half in both]
    return np.flatnonzero(np.min(others, axis=0) >= FEWEST_SEEDS // 2)


def _check(subjects: Subjects, both: Sequence[Half], distinct: int) -> None:
    if min(len(half.seeds) for half in both) >= FEWEST_SEEDS:
        return
    agreed, path = sum(len(half.seeds) for half in both), subjects.seeds.path
    need = (
        f"backdoor needs {FEWEST_SEEDS} on which the models agree to optimise patches, and "
        f"{FEWEST_SEEDS} others to measure them; a few hundred are better"
    )
    if 2 * agreed >= distinct or distinct < 2 * FEWEST_SEEDS:
        raise SeedError(f"{path}: too few seeds ({counted(distinct, 'distinct one')}). {need}")
    raise SeedError(
        f"{path}: the models agree on only {agreed} of {distinct} seeds, and {need}. "
        "dxonnx compare can tell whether their preprocessing or their classes differ"
    )
