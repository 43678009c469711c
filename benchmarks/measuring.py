"""What the benchmarks share: their workloads, a stopwatch that also watches memory, and tables."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from dxonnx.backends.environment import environment

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "aec1f46"  # 0.2.0


def data_folder() -> Path | None:
    folder = os.environ.get("DXONNX_DATA")
    return Path(folder).resolve() if folder else None


def required_data() -> Path:
    folder = data_folder()
    if folder is None:
        sys.exit("Set DXONNX_DATA to the folder of reference data; models/README.md describes it.")
    return folder


def models_folder() -> Path:
    return Path(os.environ.get("DXONNX_MODELS", ROOT / "build" / "domains"))


def released(folder: Path) -> Path:
    """Unpacks the last release's package into a folder, which can then serve as PYTHONPATH."""
    tree = subprocess.check_output(["git", "archive", RELEASE, "dxonnx"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=tree, cwd=folder, check=True)
    return folder


def domain_config(domain: str, data: Path) -> Path:
    """A domain's config file. Its recipe makes the models on first use, which takes minutes."""
    out, recipe = models_folder(), ROOT / "models" / domain / "prepare.py"
    subprocess.run([sys.executable, recipe, data, out], check=True, stdout=sys.stderr)
    return out / domain / "audit.toml"


@dataclass
class Cost:
    seconds: float = 0.0  # of CPU
    peak_bytes: int = 0  # of the whole process, with whatever it had loaded before


@contextmanager
def measured() -> Iterator[Cost]:
    cost, process, over = Cost(), psutil.Process(), threading.Event()

    def watch() -> None:
        while True:
            cost.peak_bytes = max(cost.peak_bytes, process.memory_info().rss)
            if over.wait(0.05):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.process_time()
    try:
        yield cost
    finally:
        cost.seconds = time.process_time() - start
        over.set()
        watcher.join()


def in_child(arguments: Sequence[object], **keys: Any) -> tuple[int, float, int]:
    """The exit status, CPU seconds and peak bytes of Python with these arguments."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], **keys)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return process.returncode, usage.ru_utime + usage.ru_stime, peak


def print_machine() -> None:
    facts = environment()
    versions = ", ".join(f"{name} {facts['versions'][name]}" for name in ("onnxruntime", "torch"))
    print(f"{facts['cpu']}, {facts['threads']} threads; {versions}.\n")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, a row at a time as it is measured."""
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
