"""The seeds on which the models disagree as they are. A run keeps no file of those."""

import heapq

from dxonnx.core.errors import DxonnxError, SeedError
from dxonnx.core.records.findings import Natural
from dxonnx.core.words import counted
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.portable.arrays import Array
from dxonnx.setup.subjects import Subjects
from dxonnx.store.locate import locate_models
from dxonnx.store.reader import RunFolder
from dxonnx.tools.share.concern import natural_records

_MOST = 100  # two models may differ on most of a data set, which is not to be handed over whole


def natural_seeds(folder: RunFolder, at: int, notes: list[str]) -> list[tuple[Natural, Array]]:
    """The clearest that concern one model, read again from the run's source of seeds."""
    if folder.manifest.command == "compare" or not (records := natural_records(folder, at)):
        return []  # a comparison shares its worst seeds
    disagreements = f"{counted(len(records), 'disagreement')} on unchanged seeds"
    try:
        seeds = _source(folder)
    except DxonnxError as error:
        notes.append(f"Left out {disagreements}, which need the run's models and seeds. {error}")
        return []
    if len(records) > _MOST:
        notes.append(f"Of {disagreements}, the {_MOST} clearest are shared.")
    clearest = heapq.nlargest(_MOST, records, key=lambda each: each.margin)
    return [(e, value) for e in clearest for value in seeds.read(e.seed, e.seed + 1).values]


def _source(folder: RunFolder) -> Seeds:
    """The models' inputs say how it is read."""
    entries = tuple(
        entry.model_copy(update={"path": now.file.entry.path, "weights": now.file.entry.weights})
        for entry, now in zip(folder.config.models, locate_models(folder), strict=True)
    )
    seeds = Subjects.open(folder.config.model_copy(update={"models": entries}), settles=False).seeds
    if seeds.fingerprint() != folder.manifest.seeds_sha256:
        raise SeedError(f"{seeds.path}: has changed since the run.")
    return seeds
