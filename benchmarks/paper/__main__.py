"""Print each experiment's figures as Markdown tables."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import required_data
from benchmarks.paper import coverage, guidance, likeness, pollution, retraining
from benchmarks.paper.tables import Results
from benchmarks.paper.trial import Trial
from dxonnx.backends.threads import limit_threads

EXPERIMENTS = {
    "coverage": coverage.measure,
    "guidance": guidance.measure,
    "retraining": retraining.measure,
    "pollution": pollution.measure,
    "likeness": likeness.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(EXPERIMENTS)}")
    parser.add_argument("--repeats", type=int, default=3, help="random seeds per experiment")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(EXPERIMENTS):
        parser.error(f"no experiment is called {unknown.pop()!r}")
    data = required_data()
    limit_threads(1)  # sums over several threads would make the figures depend on the machine
    for name in arguments.names or EXPERIMENTS:
        results, start = Results(), time.process_time()
        for random_seed in range(arguments.repeats):
            with TemporaryDirectory() as scratch:
                EXPERIMENTS[name](Trial(data, Path(scratch), random_seed), results)
        print(f"# {name} ({time.process_time() - start:.0f} CPU seconds)\n")
        results.print()


if __name__ == "__main__":
    main()
