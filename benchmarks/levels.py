"""Does one run tell close calls from real faults, and what does amplifying cost?

Each row sets one default run beside separate runs at each level's `--min-margin`, and its CPU time
beside that of `--no-amplify`. Run it as `python -m benchmarks.levels [WORD...]`, with DXONNX_DATA
set. Only the rows whose name and constraint hold all the words are measured.

A whole run is the start of a fresh interpreter with its imports, which is timed once, and all from
loading the models to the end of cross-validation. The search includes confirming and storing.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from benchmarks.copies import config_for
from benchmarks.data import lenets
from benchmarks.measuring import print_machine, print_table, required_data
from dxonnx.audit.driver import Driver
from dxonnx.audit.run import run_audit
from dxonnx.core.config import Config
from dxonnx.core.config.load import lay_over
from dxonnx.core.progress import Listener
from dxonnx.kinds.registry import make_oracle
from dxonnx.portable.oracles.base import LEVELS
from dxonnx.store.manifest import Manifest

_DIGITS, _PHOTOS = 200, 6
_GRIDS = ("light", "blackout")  # these need no gradient
_CHANGES = ("occlusion:size=10x10", "linf:eps=16", *_GRIDS)


class Case(NamedTuple):
    name: str
    config: Config


def cases(data: Path, words: list[str]) -> Iterator[Case]:
    (lenet1, lenet4, lenet5), copies = lenets(data), data / "copies"
    groups = {
        "LeNet-5, good int8": [lenet5, copies / "lenet5_int8.onnx"],
        "LeNet-5, miscalibrated int8": [lenet5, copies / "lenet5_int8_miscalibrated.onnx"],
        "LeNet-5, LeNet-4": [lenet5, lenet4],
        "three LeNets": [lenet1, lenet4, lenet5],
        "LeNet-5 alone": [lenet5],
    }
    digits: dict[str, Any] = config_for(data, "lenet5").model_dump() | {"models": []}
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


class Timed(NamedTuple):
    """A run, and its CPU seconds."""

    manifest: Manifest
    whole: float
    search: float


@cache
def start_up(with_torch: bool) -> float:
    modules = "dxonnx.cli, dxonnx.audit.run"
    if with_torch:
        modules += ", dxonnx.backends.onnx.gradients"
    before = sum(os.times()[2:4])
    subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)
    return sum(os.times()[2:4]) - before


def audit(config: Config, limit: int | None = None, **keys: Any) -> Timed:
    config = lay_over(config.model_dump(), (), {"search": keys, "seeds": {"limit": limit}})
    search, searching = Driver.search, []

    def timed_search(*arguments: Any) -> Any:
        start = time.process_time()
        reason = search(*arguments)
        searching.append(time.process_time() - start)
        return reason

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Driver, "search", timed_search):
        start = time.process_time()
        manifest = run_audit(config, Path(folder) / "run", Listener()).manifest
        seconds = time.process_time() - start
    with_torch = config.search.constraints[0] not in _GRIDS
    return Timed(manifest, start_up(with_torch) + seconds, sum(searching))


def ratio(seconds: float, plain: float) -> str:
    return f"{seconds:.1f} / {plain:.1f} = {seconds / plain:.2f}"


def row(case: Case) -> list[object]:
    plain, one = audit(case.config, amplify=False), audit(case.config)
    margins = make_oracle(one.manifest.heads[0].rule).level_margins
    # Shrinking does not add findings, and these runs are not timed.
    others = (audit(case.config, amplify=False, shrink=False, min_margin=m) for m in margins)
    separate = [each.manifest for each in (plain, *others)]
    counts, survival = one.manifest.counts, one.manifest.counts.survival
    return [
        case.name,
        f"`{case.config.search.constraints[0]}`",
        counts.searched,
        *(
            f"{counts.levels.at_least(level)} / {other.counts.seeds_with_finding}"
            for level, other in zip(LEVELS, separate, strict=True)
        ),
        f"{survival.smallest}, {survival.strongest}",
        ratio(one.whole, plain.whole),
        ratio(one.search, plain.search),
    ]


def main() -> None:
    data = required_data()
    print_machine()
    print("Levels: the seeds that reach each, in one run / in a separate run at its margin.")
    print("Times: CPU seconds by default / with `--no-amplify`.\n")
    headings = ["Models", "Constraint", "Seeds", *LEVELS, "Survive: smallest, strongest"]
    chosen = list(cases(data, sys.argv[1:]))
    for case in chosen[:1]:
        audit(case.config, limit=1)  # so that no timed run pays for an import twice
    print_table([*headings, "Whole run", "Search"], map(row, chosen))


if __name__ == "__main__":
    main()
