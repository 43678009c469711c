"""What a run has done so far. Saved as each task ends, it is where `--resume` starts."""

import io
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from dxonnx.audit.logged import Logged, Search
from dxonnx.audit.shard import Step
from dxonnx.audit.totals import Totals
from dxonnx.core.errors import RunFolderError
from dxonnx.core.records.findings import CoverageInput, Record
from dxonnx.model.coverage import Coverage, Criterion
from dxonnx.portable.arrays import Array
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import LOGS, write_whole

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
    records: Counter[str]  # how many each log holds


class Ledger:
    def __init__(
        self, criteria: Sequence[Criterion], tasks: Sequence[Search], first_seed: int
    ) -> None:
        self.tasks = tasks
        self.shards = 0  # finished
        self.next_seed = first_seed  # everything before it is finished
        self.finished = 0  # tasks, on the shard in hand
        self.explored = False  # whether the search for coverage itself has ended too
        self.seconds = 0.0
        self.counts = Totals()
        self.logged = Logged()
        self.before = [Coverage.empty(criterion) for criterion in criteria]
        # Per goal, the shard that first met it. A shard that runs beside others is guided by the
        # coverage at a fixed distance behind it, so its findings do not depend on timing.
        self._met_in = [np.full(state.mask.shape, _NEVER, np.int32) for state in self.before]
        self._in_hand = [state.mask.copy() for state in self.before]  # as that shard knows it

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
        if step.finished == len(self.tasks) - 1:
            self.logged.end_shard()
        elif step.finished is not None:
            self.logged.end_search(self.tasks[step.finished])
        if step.out_of_time:  # what follows comes from shards that ran beside this one
            self.logged.leave_shard()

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
            records=self.logged.records,
        )
        content = io.BytesIO()
        np.savez_compressed(
            content, allow_pickle=False, state=state.model_dump_json(), **self._arrays()
        )
        write_whole(folder / CHECKPOINT, [content.getvalue()])

    def restore(self, folder: RunFolder, shards: Sequence[range]) -> Counter[str] | None:
        """Take up the saved state, if there is one. Returns how many records each log had then."""
        path = folder.locate(CHECKPOINT)
        if not path.exists():
            return None
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                return self._take_up(saved, shards)
        except Exception:  # zipfile, zlib and NumPy raise a dozen kinds for damaged bytes
            raise RunFolderError(
                f"{path}: damaged; delete it, and --resume starts from the first seed"
            ) from None

    def _take_up(self, saved: Any, shards: Sequence[range]) -> Counter[str]:
        state = _State.model_validate_json(str(saved["state"]))
        self.shards, self.finished, self.next_seed = state.shards, state.finished, state.next_seed
        starts = [*(each.start for each in shards), shards[-1].stop]
        if (
            self.place > (len(shards), 0)
            or self.finished >= len(self.tasks)
            or self.next_seed != starts[self.shards]
        ):
            raise ValueError("it marks no place in this run")
        if not state.records.keys() <= {kind.log for kind in LOGS}:
            raise ValueError("it counts another log")
        self.explored, self.seconds, self.counts = state.explored, state.seconds, state.counts
        for name, own in self._arrays().items():
            stored = saved[name]
            if (stored.shape, stored.dtype) != (own.shape, own.dtype):
                raise ValueError("its coverage does not fit the models")
            own[:] = stored
        return state.records

    def _arrays(self) -> dict[str, Array]:
        arrays = {f"before{at}": each.mask for at, each in enumerate(self.before)}
        arrays |= {f"met_in{at}": each for at, each in enumerate(self._met_in)}
        if self.finished:
            arrays |= {f"in_hand{at}": each for at, each in enumerate(self._in_hand)}
        return arrays
