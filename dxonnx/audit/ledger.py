"""What a run has done so far. Saved after every shard, it is what `--resume` starts from."""

import io
import json
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dxonnx.audit.shard import Step
from dxonnx.coverage import Coverage, Criterion
from dxonnx.errors import RunFolderError
from dxonnx.findings import CoverageInput, Finding, NonFinite, Record, RunFolder, write_whole
from dxonnx.inputs import Array

CHECKPOINT = "checkpoint.npz"
_NEVER = np.iinfo(np.int32).max


class Ledger:
    def __init__(
        self, criteria: Sequence[Criterion], specs: Sequence[str], first_seed: int
    ) -> None:
        self.specs = specs
        self.shards = 0  # finished
        self.next_seed = first_seed  # everything before it is finished
        self.explored = False  # whether the search for coverage itself has ended too
        self.seconds = 0.0
        self.counts: Counter[str] = Counter()
        self.before = [Coverage.empty(criterion) for criterion in criteria]
        # Per goal, the shard that first met it. A shard that runs beside others is guided by the
        # coverage at a fixed distance behind it, so its findings do not depend on timing.
        self._met_in = [np.full(state.mask.shape, _NEVER, np.int32) for state in self.before]
        self._with_finding: set[int] = set()  # seeds of the shard in hand

    @property
    def after(self) -> list[Coverage]:
        return [
            Coverage(state.criterion, mask)
            for state, mask in zip(self.before, self.covered_before(_NEVER), strict=True)
        ]

    def covered_before(self, shard: int) -> list[Array]:
        return [met_in < shard for met_in in self._met_in]

    def add_step(self, step: Step) -> None:
        self.counts.update(step.counts)
        for state, mask in zip(self.before, step.by_seeds, strict=False):
            state.mask |= mask
        for met_in, mask in zip(self._met_in, step.covered, strict=False):
            met_in[mask & (met_in == _NEVER)] = self.shards

    def add_record(self, record: Record) -> None:
        if isinstance(record, Finding):
            self.counts.update(["findings", f"findings {self.specs.index(record.constraint)}"])
            self.counts["seeds_with_finding"] += record.seed not in self._with_finding
            self._with_finding.add(record.seed)
        self.counts["nonfinite"] += isinstance(record, NonFinite)
        self.counts["coverage_inputs"] += isinstance(record, CoverageInput)

    def finish_shard(self, next_seed: int) -> None:
        self.shards += 1
        self.next_seed = next_seed
        self._with_finding.clear()

    def includes(self, record: Record) -> bool:
        """Whether a record comes from work that this ledger counts as finished."""
        return self.explored if isinstance(record, CoverageInput) else record.seed < self.next_seed

    def save(self, folder: Path) -> None:
        state = [self.shards, self.next_seed, self.explored, self.seconds, self.counts]
        arrays = {f"before{at}": each.mask for at, each in enumerate(self.before)}
        arrays |= {f"met_in{at}": each for at, each in enumerate(self._met_in)}
        content = io.BytesIO()
        np.savez_compressed(content, allow_pickle=False, state=json.dumps(state), **arrays)
        write_whole(folder / CHECKPOINT, [content.getvalue()])

    def restore(self, folder: RunFolder) -> None:
        """Take up the saved state. A run that died within its first shard has none."""
        path = folder.locate(CHECKPOINT)
        if not path.exists():
            return
        try:
            with np.load(path, allow_pickle=False) as saved:
                shards, next_seed, explored, seconds, counts = json.loads(str(saved["state"]))
                self.shards, self.next_seed = int(shards), int(next_seed)
                self.explored, self.seconds = bool(explored), float(seconds)
                self.counts = Counter({key: int(count) for key, count in counts.items()})
                for at, state in enumerate(self.before):
                    state.mask[:], self._met_in[at][:] = saved[f"before{at}"], saved[f"met_in{at}"]
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            raise RunFolderError(
                f"{path}: damaged; delete it, and --resume starts from the first seed"
            ) from None
