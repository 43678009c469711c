"""A run opened again with its models, and the user's own labelled data beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dxonnx.core.config import Device, did_you_mean
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.core.progress import Listener, Progress
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.kinds.registry import true_labels
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Array
from dxonnx.setup.label_guesses import borne_out
from dxonnx.setup.subjects import batches, open_like
from dxonnx.store.locate import locate_models
from dxonnx.store.reader import RunFolder
from dxonnx.store.replay import reload_ensembles
from dxonnx.tools.repair.scope import Scope

_VALUES_PER_BATCH = 2**21
_MOST_ROWS = 512


@dataclass(frozen=True)
class DataFiles:
    """Where some labelled data is."""

    path: Path
    labels: Path | None = None
    label_column: str | None = None  # None: the run's


@dataclass(frozen=True)
class Data:
    source: Seeds
    labels: Array  # a class or a value per sample, as floats; NaN where there is none

    @property
    def labelled(self) -> Array:
        return np.flatnonzero(~np.isnan(self.labels))

    def stream(self, phase: str, listener: Listener) -> Iterator[SeedBatch]:
        """Every readable sample, a batch at a time."""
        count = len(self.source)
        for batch in batches(self.source, range(count), rows_per_batch(self.source.space.size)):
            for _, cause in batch.skipped:
                listener.note(f"Skipped {cause}")
            if len(batch.values):
                yield batch
                listener.progress(Progress(phase, int(batch.indices[-1]) + 1, count))


@dataclass(frozen=True)
class Case:
    """A run's findings together with its models, loaded."""

    scope: Scope
    ensemble: Ensemble  # of the scope's head
    named: list[int]  # the models whose files the user gave
    listener: Listener

    @classmethod
    def open(cls, scope: Scope, given: Sequence[str], device: Device, listener: Listener) -> "Case":
        """`given` says where the models are now, or what replaces them, as for `verify`."""
        listener.progress(Progress("Loading models"))
        models = locate_models(scope.folder, given)
        for model in models:
            if not model.original and not model.named:
                raise ModelError(
                    f"{model.file.path}: has changed since the run; to use it all the same, name "
                    "it after the run folder"
                )
        named = [at for at, model in enumerate(models) if model.named]
        ensembles = {each.name: each for each in reload_ensembles(scope.folder, models, device)}
        return cls(scope, ensembles[scope.head], named, listener)

    @property
    def folder(self) -> RunFolder:
        return self.scope.folder

    @property
    def width(self) -> int:
        return self.ensemble.heads[0].decoder.width

    def position(self, wanted: str, flag: str) -> int:
        """The model that the user means by a name or a file."""
        names = [model.name for model in self.ensemble.models]
        if wanted in names:
            return names.index(wanted)
        paths = [model.file.path for model in self.ensemble.models]
        for matches in (
            [at for at, path in enumerate(paths) if path.resolve() == Path(wanted).resolve()],
            [at for at, path in enumerate(paths) if path.name == wanted],
        ):
            if len(matches) == 1:
                return matches[0]
        raise ConfigError(
            f"{flag} {wanted!r} is not one of the models of {self.folder.path}: "
            f"{', '.join(names)}.{did_you_mean(wanted, names)}"
        )

    def open_data(self, files: DataFiles) -> Data:
        config, models = self.folder.config, self.ensemble.models
        if files.label_column is not None:
            seeds = config.seeds.model_copy(update={"label_column": files.label_column})
            config = config.model_copy(update={"seeds": seeds})
        opened = [model.file for model in models]
        source = open_like(config, opened, self.folder.space, files.path, files.labels)
        answer, names = self.ensemble.oracle.reads, self.ensemble.class_names
        labels = true_labels(source, answer, names, self.width)
        labels = labels and borne_out(source, labels, self.ensemble, 0)
        for note in source.notes:
            self.listener.note(note)
        return Data(source, np.array(labels or [None] * len(source), float))


def rows_per_batch(values_per_row: int) -> int:
    return int(np.clip(_VALUES_PER_BATCH // values_per_row, 1, _MOST_ROWS))
