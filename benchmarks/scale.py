"""Time and memory against the number of seeds and of workers: `make bench-scale`."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from benchmarks.data import DIGITS, lenets
from benchmarks.measuring import data_folder, in_child, print_table
from dxonnx.api.jobs import EXAMPLES

_PLACES = (0, 0, 0, 0, 1, 1, 1, 0)  # decimals of each field of `Measured`


@dataclass(frozen=True)
class Measured:
    seeds: int
    workers: int
    findings: int
    evaluations: int
    search: float
    wall: float
    cpu: float
    peak: float  # MB, of the largest process


def subjects(scratch: Path, count: int) -> list[str]:
    """The LeNets on MNIST, or else the example models on their digits, repeated."""
    if data := data_folder():
        return [*map(str, lenets(data)), "--seeds", str(data / DIGITS)]
    with np.load(EXAMPLES / "seeds.npz") as arrays:
        digits = max(arrays.values(), key=np.size)
    np.save(scratch / "seeds.npy", digits[np.arange(count) % len(digits)])
    return ["--config", str(EXAMPLES / "demo.toml"), "--seeds", str(scratch / "seeds.npy")]


def measure(seeds: int, workers: int, flags: list[str]) -> Measured:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "run"
        command = ["-m", "dxonnx", "run", *subjects(Path(scratch), seeds), *flags]
        command += ["--limit", str(seeds), "--workers", str(workers), "--out", str(out)]
        command += ["--no-amplify"]
        began = time.monotonic()
        status, cpu, peak = in_child(command, stdout=subprocess.DEVNULL)
        wall = time.monotonic() - began
        if status:
            sys.exit(f"failed: {' '.join(command)}")
        run = json.loads((out / "run.json").read_text())
    work = run["counts"]["findings"], run["counts"]["evaluations"]
    return Measured(seeds, workers, *work, run["search_seconds"], wall, cpu, peak / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `dxonnx run`.")
    parser.add_argument("--small", type=int, default=1000, help="the smaller number of seeds")
    parser.add_argument("--large", type=int, default=10_000, help="the larger number of seeds")
    given, flags = parser.parse_known_args()
    sizes = (given.small, 1), (given.large, 1), (given.large, 2)
    small, large, pair = rows = [measure(seeds, workers, flags) for seeds, workers in sizes]
    print_table(
        ("Seeds", "Workers", "Findings", "Evaluations", "Search s", "Whole s", "CPU s", "Peak MB"),
        (
            [f"{value:,.{places}f}" for value, places in zip(astuple(row), _PLACES, strict=True)]
            for row in rows
        ),
    )
    print(
        f"{large.seeds / small.seeds:.3g}× the seeds take {large.search / small.search:.1f}× the "
        f"search time, {large.cpu / small.cpu:.1f}× the CPU time and "
        f"{large.peak / small.peak:.2f}× the memory (targets for 10×: 11× and 1.2×).\n"
        f"Two workers find {pair.findings / max(1, large.findings):.1%} of what one process does "
        f"(target: 98%), and add {pair.wall - pair.search - large.wall + large.search:.1f} s "
        "outside the search."
    )


if __name__ == "__main__":
    main()
