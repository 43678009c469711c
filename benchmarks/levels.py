"""Does one run tell close calls from real faults, and what does amplifying cost?

Each row sets one default run beside separate runs at each level's `--min-margin`, and its CPU time
beside that of `--no-amplify`. Run it as `python -m benchmarks.levels [WORD...]`, with DXONNX_DATA
set. Only the rows whose name and constraint hold all the words are measured.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.copies import config_for
from benchmarks.measuring import data_folder, print_machine, print_table
from dxonnx.audit.run import run_audit
from dxonnx.config import Config
from dxonnx.config.load import lay_over
from dxonnx.oracles import LEVELS, make_oracle
from dxonnx.progress import Listener
from dxonnx.run_folder import Manifest

_DIGITS, _PHOTOS = 200, 6
_CHANGES = ("occlusion:size=10x10", "linf:eps=16", "light", "blackout")


class Case(NamedTuple):
    name: str
    config: Config


def cases(data: Path, words: list[str]) -> Iterator[Case]:
    lenets = [data / "mnist" / f"lenet{number}.onnx" for number in (1, 4, 5)]
    copies = data / "copies"
    groups = {
        "LeNet-5, good int8": [lenets[2], copies / "lenet5_int8.onnx"],
        "LeNet-5, miscalibrated int8": [lenets[2], copies / "lenet5_int8_miscalibrated.onnx"],
        "LeNet-5, LeNet-4": [lenets[2], lenets[1]],
        "three LeNets": lenets,
        "LeNet-5 alone": lenets[2:],
    }
    digits = config_for(data, "lenet5").model_dump() | {"models": []}
    for group, models in groups.items():
        for change in _CHANGES:
            if all(word in f"{group} {change}" for word in words):
                flags = {"seeds": {"limit": _DIGITS}, "search": {"constraints": [change]}}
                yield Case(group, lay_over(digits, models, flags))
    for copy in ("int8", "int8_miscalibrated"):
        if all(word in f"ResNet-18, {copy} linf:eps=4" for word in words):
            flags = {"seeds": {"limit": _PHOTOS}, "search": {"constraints": ["linf:eps=4"]}}
            photos = config_for(data, "resnet18", copy).model_dump()
            yield Case(f"ResNet-18, {copy}", lay_over(photos, (), flags))


def audit(config: Config, limit: int | None = None, **search: Any) -> tuple[Manifest, float]:
    """A run, and its CPU seconds from loading the models to the end of cross-validation."""
    config = lay_over(config.model_dump(), (), {"search": search, "seeds": {"limit": limit}})
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        manifest = run_audit(config, Path(folder) / "run", Listener()).manifest
        return manifest, time.process_time() - start


def row(case: Case) -> list[object]:
    audit(case.config, limit=1)  # so that no timed run pays for an import
    plain, plain_seconds = audit(case.config, amplify=False)
    one, seconds = audit(case.config)
    margins = make_oracle(one.heads[0].rule).level_margins
    separate = [plain, *(audit(case.config, amplify=False, min_margin=m)[0] for m in margins)]
    counts, survival = one.counts, one.counts.survival
    return [
        case.name,
        f"`{case.config.search.constraints[0]}`",
        counts.searched,
        *(
            f"{counts.levels.at_least(level)} / {other.counts.seeds_with_finding}"
            for level, other in zip(LEVELS, separate, strict=True)
        ),
        f"{survival.smallest}, {survival.strongest}",
        f"{seconds:.1f} / {plain_seconds:.1f} = {seconds / plain_seconds:.2f}",
    ]


def main() -> None:
    if (data := data_folder()) is None:
        sys.exit("Set DXONNX_DATA to the folder of models and seeds.")
    print_machine()
    print("Levels: the seeds that reach each, in one run / in a separate run at its margin.\n")
    headings = ["Models", "Constraint", "Seeds", *LEVELS, "Survive: smallest, strongest"]
    print_table(
        [*headings, "CPU seconds: default / `--no-amplify`"], map(row, cases(data, sys.argv[1:]))
    )


if __name__ == "__main__":
    main()
