"""A ResNet-18 audit beside the last release's, in one go: `python -m benchmarks.speed [PHOTOS]`.

Each audit is the `run` command in a process of its own, on one thread, with default constraints.
"""

import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.copies import PREPROCESSING, config_for, copy_of, reference
from benchmarks.measuring import (
    RELEASE,
    ROOT,
    in_child,
    print_machine,
    print_table,
    released,
    required_data,
)
from dxonnx.setup.subjects import Subjects

MODEL = "resnet18"
PHOTOS = 20  # the first of the folder; the search was tuned on the others
HEADINGS = (
    *("Audit", "Findings", "Sizes", "Search, CPU s", "Times as fast"),
    *("Whole run, CPU s", "Times as fast", "Peak GB"),
)

# CPU seconds hold on a busy machine, where the run's own `search_seconds` do not.
_TIMED = """
import runpy, time
from dxonnx.audit.driver import Driver
search = Driver.search
def timed(*arguments):
    began = time.process_time()
    try:
        return search(*arguments)
    finally:
        open("seconds.txt", "w").write(str(time.process_time() - began))
Driver.search = timed
runpy.run_module("dxonnx", run_name="__main__")
"""


@dataclass(frozen=True)
class Audit:
    sizes: dict[tuple[str, int], float]  # by constraint and seed
    search: float  # CPU seconds from the first seed screened to the last finding stored
    whole: float  # with loading, comparing and cross-validating
    peak_bytes: int

    def size_ratios(self, other: "Audit") -> dict[str, float]:
        """Per constraint, the geometric mean over the seeds on which both have a finding."""
        ratios: dict[str, list[float]] = {}
        for key in sorted(self.sizes.keys() & other.sizes.keys()):
            ratios.setdefault(key[0], []).append(self.sizes[key] / other.sizes[key])
        return {constraint: geometric_mean(own) for constraint, own in ratios.items()}

    def cells(self, name: str, release: "Audit | None" = None) -> tuple[object, ...]:
        ratios = self.size_ratios(release) if release else {}
        return (
            name,
            len(self.sizes),
            ", ".join(f"{key} {ratio:.2f}" for key, ratio in ratios.items()) or "–",
            f"{self.search:.1f}",
            f"{release.search / self.search:.2f}" if release else "–",
            f"{self.whole:.1f}",
            f"{release.whole / self.whole:.2f}" if release else "–",
            f"{self.peak_bytes / 1e9:.1f}",
        )


def audit(code: Path, data: Path, copy: str, seeds: Path, *flags: str) -> Audit:
    keys = "".join(f"{key} = {value}\n" for key, value in PREPROCESSING[MODEL].items())
    paths = reference(data, MODEL), copy_of(data, MODEL, copy)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tables = [f"[[models]]\npath = {json.dumps(str(path))}\n{keys}" for path in paths]
        (folder / "audit.toml").write_text("".join(tables))
        command = ["run", "--config", "audit.toml", "--seeds", str(seeds), "--out", "run"]
        status, whole, peak = in_child(
            ["-c", _TIMED, *command, "--device", "cpu", *flags],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(code), "OMP_NUM_THREADS": "1"},
            stdout=sys.stderr,
        )
        if status:
            sys.exit(f"the audit by {code} ended with status {status}")
        lines = (folder / "run" / "findings.jsonl").read_text().splitlines()
        search = float((folder / "seconds.txt").read_text())
    sizes = {(each["constraint"], each["seed"]): each["size"] for each in map(json.loads, lines)}
    return Audit(sizes, search, whole, peak)


def main() -> None:
    data = required_data()
    count = int(sys.argv[1]) if sys.argv[1:] else PHOTOS
    with tempfile.TemporaryDirectory() as name:
        old, seeds = released(Path(name)), Path(name, "photos.npy")
        np.save(seeds, Subjects.open(config_for(data, MODEL)).seeds.read(0, count).values)
        release = audit(old, data, "int8", seeds, "--no-amplify")
        int8, half = (audit(ROOT, data, c, seeds, "--no-amplify") for c in ("int8", "float16"))
    print_machine()
    rows = [release.cells(f"int8, {RELEASE}"), int8.cells("int8", release), half.cells("float16")]
    print_table(HEADINGS, rows)
    print(f"The int8 audit has {len(int8.sizes) / len(release.sizes):.0%} as many findings.")
    print(
        f"The float16 audit takes {half.whole / int8.whole:.2f} times as long as the int8 one, "
        f"and its search {half.search / int8.search:.2f} times."
    )


if __name__ == "__main__":
    main()
