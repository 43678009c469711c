"""What a run has done so far. Saved as each task ends, it is where `--resume` starts."""

import io
import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from dxonnx.audit.marks import Mark, Marks, marks_of
from dxonnx.audit.shard import Step
from dxonnx.audit.totals import Totals
from dxonnx.core.errors import RunFolderError
from dxonnx.core.records.findings import CoverageInput, Finding, NonFinite, Record
from dxonnx.model.coverage import Coverage, Criterion
from dxonnx.portable.arrays import Array
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import write_whole

CHECKPOINT = "checkpoint.npz"
_NEVER = np.iinfo(np.int32).max

Place = tuple[int, int]  # in the order of the work: a shard, and a task


class _State(BaseModel):
    """A checkpoint, apart from its arrays."""

    shards: NonNegativeInt
    next_seed: NonNegativeInt
    finished: NonNegativeInt
    explored: bool
    seconds: float = Field(ge=0, allow_inf_nan=False)
    counts: Totals
    with_finding: dict[int, list[Mark]]


class Ledger:
    def __init__(
        self,
        criteria: Sequence[Criterion],
        tasks: Sequence[tuple[str, str | None]],
        first_seed: int,
    ) -> None:
        self.tasks = tasks  # each a constraint and a head
        self.shards = 0  # finished
        self.next_seed = first_seed  # everything before it is finished
        self.finished = 0  # tasks, on the shard in hand
        self.explored = False  # whether the search for coverage itself has ended too
        self.seconds = 0.0
        self.counts = Totals()
        self.from_format_1 = False  # whose checkpoints count neither confident ties nor levels
        self.lacks_coverage = False  # whether such a checkpoint counted other neurons
        self.before = [Coverage.empty(criterion) for criterion in criteria]
        # Per goal, the shard that first met it. A shard that runs beside others is guided by the
        # coverage at a fixed distance behind it, so its findings do not depend on timing.
        self._met_in = [np.full(state.mask.shape, _NEVER, np.int32) for state in self.before]
        self._in_hand = [state.mask.copy() for state in self.before]  # as that shard knows it
        self._with_finding: dict[int, set[Mark]] = {}  # seeds of the shard in hand
        self._found: Marks = Counter()  # in the task in hand

    @property
    def after(self) -> list[Coverage]:
        return [
            Coverage(state.criterion, met_in < _NEVER)
            for state, met_in in zip(self.before, self._met_in, strict=True)
        ]

    def guidance(self, shard: int, lag: int) -> list[Array]:
        """The goals that count as met for a shard that may run beside the `lag` before it."""
        return [
            (met_in < shard - lag) | (own & (shard == self.shards))
            for met_in, own in zip(self._met_in, self._in_hand, strict=True)
        ]

    def add_step(self, step: Step) -> None:
        if step.counts is not None:
            self.counts += step.counts
        for state, mask in zip(self.before, step.by_seeds, strict=False):
            state.mask |= mask
        for met_in, mask in zip(self._met_in, step.covered, strict=False):
            met_in[mask & (met_in == _NEVER)] = self.shards
        if step.finished is not None:
            self.counts.searched_findings[step.finished] += self._found["close"]
            self.counts += Totals(searched_task_marks={step.finished: self._found})
            self._found = Counter()
        if step.finished == len(self.tasks) - 1:
            self.counts.searched_with_finding += len(self._with_finding)
            self.counts.searched_marks.update(chain(*self._with_finding.values()))
            self._with_finding.clear()
        if step.out_of_time:  # what follows comes from shards that ran beside this one
            self._found = Counter()
            self._with_finding.clear()

    def add_record(self, record: Record) -> None:
        if isinstance(record, Finding):
            task, marks = self.tasks.index((record.constraint, record.head)), marks_of(record)
            self.counts.findings[task] += 1
            self.counts.task_marks.setdefault(task, Counter()).update(marks)
            self.counts.seeds_with_finding += record.seed not in self._with_finding
            earlier = self._with_finding.setdefault(record.seed, set())
            self.counts.marks.update(marks - earlier)
            earlier |= marks
            self._found.update(marks)
        self.counts.nonfinite += isinstance(record, NonFinite)
        self.counts.coverage_inputs += isinstance(record, CoverageInput)

    def finish_task(self, covered: Sequence[Array]) -> None:
        self.finished += 1
        self._in_hand = list(covered)

    def finish_shard(self, next_seed: int) -> None:
        self.shards, self.next_seed, self.finished = self.shards + 1, next_seed, 0
        self._in_hand = [np.zeros_like(mask) for mask in self._in_hand]

    @property
    def place(self) -> Place:
        """The first piece of work that is not finished."""
        return self.shards, self.finished

    def place_of(self, record: Record, shards: Sequence[range]) -> Place:
        """Screening goes with a shard's first task, and coverage comes after all shards."""
        if isinstance(record, CoverageInput):
            return len(shards), 0
        key = getattr(record, "constraint", ""), record.head
        task = self.tasks.index(key) if key in self.tasks else 0
        return bisect_right(shards, record.seed, key=lambda seeds: seeds.start) - 1, task

    def includes(self, record: Record, shards: Sequence[range]) -> bool:
        """Whether a record comes from work that this ledger counts as finished."""
        if isinstance(record, CoverageInput):
            return self.explored
        return self.place_of(record, shards) < self.place

    def save(self, folder: Path) -> None:
        state = _State(
            shards=self.shards,
            next_seed=self.next_seed,
            finished=self.finished,
            explored=self.explored,
            seconds=self.seconds,
            counts=self.counts,
            with_finding={seed: sorted(marks) for seed, marks in self._with_finding.items()},
        )
        content = io.BytesIO()
        np.savez_compressed(
            content, allow_pickle=False, state=state.model_dump_json(), **self._arrays()
        )
        write_whole(folder / CHECKPOINT, [content.getvalue()])

    def restore(self, folder: RunFolder, shards: Sequence[range]) -> bool:
        """Take up the saved state, if there is one."""
        path = folder.locate(CHECKPOINT)
        if not path.exists():
            return False
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                self._take_up(saved, shards)
        except Exception:  # zipfile, zlib and NumPy raise a dozen kinds for damaged bytes
            raise RunFolderError(
                f"{path}: damaged; delete it, and --resume starts from the first seed"
            ) from None
        return True

    def _take_up(self, saved: Any, shards: Sequence[range]) -> None:
        fields = json.loads(str(saved["state"]))
        self.from_format_1 = isinstance(fields, list)
        state = _from_list(fields) if isinstance(fields, list) else _State.model_validate(fields)
        self.shards, self.finished, self.next_seed = state.shards, state.finished, state.next_seed
        starts = [*(each.start for each in shards), shards[-1].stop]
        if (
            self.place > (len(shards), 0)
            or self.finished >= len(self.tasks)
            or self.next_seed != starts[self.shards]
        ):
            raise ValueError("it marks no place in this run")
        self.explored, self.seconds, self.counts = state.explored, state.seconds, state.counts
        self._with_finding = {seed: set(marks) for seed, marks in state.with_finding.items()}
        pairs = [(array, saved[name]) for name, array in self._arrays().items()]
        if all((stored.shape, stored.dtype) == (own.shape, own.dtype) for own, stored in pairs):
            for own, stored in pairs:
                own[:] = stored
        elif self.from_format_1:
            self.lacks_coverage = True
        else:
            raise ValueError("its coverage does not fit the models")

    def _arrays(self) -> dict[str, Array]:
        arrays = {f"before{at}": each.mask for at, each in enumerate(self.before)}
        arrays |= {f"met_in{at}": each for at, each in enumerate(self._met_in)}
        if self.finished:
            arrays |= {f"in_hand{at}": each for at, each in enumerate(self._in_hand)}
        return arrays


def _from_list(fields: list[Any]) -> _State:
    """The first release saved a list, after whole shards only, with keys such as "searched 2"."""
    shards, next_seed, explored, seconds, flat = fields
    counts = {key: count for key, count in flat.items() if " " not in key}
    counts |= {name: Counter() for name in ("correct", "searched", "findings")}
    for key in flat.keys() - counts.keys():
        name, at = key.split()
        counts[name][int(at)] = flat[key]
    totals = Totals.model_validate(counts)
    totals.begun, totals.searched_findings = totals.searched.copy(), totals.findings.copy()
    totals.searched_with_finding = totals.seeds_with_finding
    return _State(
        shards=shards,
        next_seed=next_seed,
        finished=0,
        explored=explored,
        seconds=seconds,
        counts=totals,
        with_finding={},
    )
