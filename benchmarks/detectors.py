"""The search on two pairs of real detectors, beside random noise with as many evaluations.

    DXONNX_DATA=... python -m benchmarks.detectors [PAIR...]

Each pair is set up by `dxonnx init` from the raw files, and searched under `linf:eps=4` with no
shrinking or amplifying. A photo counts if the two models share an object in it.
"""

import math
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import data_folder, print_machine, print_table
from dxonnx.audit.searcher import Searcher
from dxonnx.audit.shard import Shards, Step
from dxonnx.core.config import Config, SearchConfig, SeedsConfig, load_config
from dxonnx.core.records.findings import Finding, Result
from dxonnx.model.coverage import Coverage
from dxonnx.model.ensemble import Ensemble
from dxonnx.search.strategies.random import TRIES
from dxonnx.setup.assembly import assemble
from dxonnx.setup.init.pipeline import write_config
from dxonnx.setup.subjects import Subjects

PAIRS = {
    "faces": ("yunet_n_320_320", "yunet_s_320_320"),
    "objects": ("yolox_nano", "deimv2_atto"),
}
SEARCH = SearchConfig(constraints=("linf:eps=4",), shrink=False, amplify=False, device="cpu")


@dataclass
class Outcome:
    changes: dict[int, str]  # by seed, what happened to the object of its finding
    sharing: set[int]  # the seeds in which the models share an object
    photos: int
    evaluations: int  # of the search itself, without those that screen the seeds
    seconds: float  # of CPU, with screening and confirming


def configured(pair: str, data: Path, folder: Path) -> Config:
    photos = data / "coco" / "images"
    if pair == "faces":
        chosen = folder / "faces"
        chosen.mkdir()
        for name in (data / "coco" / "faces.txt").read_text().split():
            shutil.copyfile(photos / name, chosen / name)
        photos = chosen
    models = [data / "vision" / f"{name}.onnx" for name in PAIRS[pair]]
    write_config(models, SeedsConfig(path=photos), folder / "audit.toml")
    return load_config(folder / "audit.toml", ())


def sharing(ensemble: Ensemble, shards: Shards) -> set[int]:
    oracle, seeds = ensemble.oracle, set()
    for batch in map(shards.batch, range(len(shards.ranges))):
        for index, pair in zip(
            batch.indices.tolist(), ensemble.verdict(batch.values).T, strict=True
        ):
            own = oracle.objects(pair[0])
            if oracle.agreed(pair, pair[0]["boxes"][own], pair[0]["classes"][own])[0].any():
                seeds.add(index)
    return seeds


def searched(config: Config, search: SearchConfig) -> Outcome:
    subjects = Subjects.open(config := config.model_copy(update={"search": search}))
    models = subjects.load_models()
    searcher = Searcher(config, assemble(config, models, []), subjects.criteria(models))
    searcher.warm_up(subjects.samples)
    shards = Shards(subjects.seeds, subjects.window, subjects.shard_size, [None])
    covered = [Coverage.empty(criterion).mask for criterion in searcher.criteria]
    changes, evaluations, photos = {}, 0, len(subjects.window)
    start = time.process_time()
    for number in range(len(shards.ranges)):
        for event in searcher.search(shards.read(number, covered), None):
            if isinstance(event, Result) and isinstance(event.record, Finding):
                changes[event.record.seed] = event.record.objects[0].change
            elif isinstance(event, Step) and event.counts:
                evaluations += event.counts.evaluations
    seconds = time.process_time() - start
    return Outcome(
        changes, sharing(searcher.ensembles[0], shards), photos, evaluations - 2 * photos, seconds
    )


def row(pair: str, method: str, outcome: Outcome) -> list[object]:
    found = Counter(change for seed, change in outcome.changes.items() if seed in outcome.sharing)
    return [
        " against ".join(PAIRS[pair]),
        method,
        f"{len(outcome.changes)} of {outcome.photos}",
        f"{found.total()} of {len(outcome.sharing)}",
        ", ".join(f"{count} {change}" for change, count in found.most_common()) or "–",
        f"{outcome.evaluations / outcome.photos:.1f}",
        f"{outcome.seconds / outcome.photos:.2f}",
    ]


def rows(pairs: list[str], data: Path) -> Iterator[list[object]]:
    for pair in pairs:
        with tempfile.TemporaryDirectory() as folder:
            config = configured(pair, data, Path(folder))
            ours = searched(config, SEARCH)
            yield row(pair, "dxonnx", ours)
            # Each try runs both models, and every photo gets at least the search's average.
            tries = math.ceil(ours.evaluations / ours.photos / 2)
            noise = SEARCH.model_copy(update={"strategy": "random", "effort": tries / TRIES})
            yield row(pair, "random noise", searched(config, noise))


def main() -> None:
    pairs, data = sys.argv[1:] or list(PAIRS), data_folder()
    if data is None or not set(pairs) <= set(PAIRS):
        sys.exit(f"Set DXONNX_DATA, and name any of: {', '.join(PAIRS)}.")
    print_machine()
    headings = "Models", "Method", "Photos with a finding", "Of those with a shared object"
    print_table([*headings, "Objects", "Evaluations a photo", "CPU s a photo"], rows(pairs, data))


if __name__ == "__main__":
    main()
