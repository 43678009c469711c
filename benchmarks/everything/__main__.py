"""Whole CPU time and peak memory of every command, beside the last release's.

Each job has a process of its own, with default settings. A row is named CASE/SIZE/COMMAND/WAY.
"""

import argparse
import compileall
import fnmatch
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import tomlkit

from benchmarks.everything.cases import Case, cases, made
from benchmarks.everything.commands import COMMANDS
from benchmarks.measuring import (
    RELEASE,
    ROOT,
    data_folder,
    in_child,
    print_machine,
    print_table,
    released,
)

SIZES, WAYS = ("small", "large"), ("terminal", "api")
HEADINGS = (
    *("Job", "Seeds", "CPU s", "In runtimes", "MB", "Findings, clear, confident"),
    *(f"{RELEASE}: CPU s", "MB", "Findings, clear, confident", "Times as fast"),
)


@dataclass(frozen=True)
class Job:
    case: str
    size: str
    command: str
    way: str

    def __str__(self) -> str:
        return "/".join((self.case, self.size, self.command, self.way))


@dataclass(frozen=True)
class Cost:
    seconds: float  # of CPU, with every thread and child process
    in_runtimes: float
    megabytes: int
    findings: str


class Failed(Exception):
    pass


def jobs(known: dict[str, Case], patterns: list[str]) -> Iterator[Job]:
    for name, case in known.items():
        for size, command, way in product(SIZES, case.commands, WAYS):
            job, how = Job(name, size, command, way), COMMANDS[command]
            exists = (how.has_sizes or size == "small") and (how.called or way == "terminal")
            if exists and any(fnmatch.fnmatch(f"{job}/", f"{each}/*") for each in patterns):
                yield job


@cache
def lay_out(folder: Path, case: Case, count: int) -> dict[str, str]:
    """Writes the configs, and returns the words that stand in a command."""
    models = case.models()
    words = {key: str(each["path"]) for key, each in zip(("model", "other"), models, strict=False)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, listed in (("case.toml", models), ("one.toml", models[:1])):
        tables = {"models": listed, "seeds": case.seeds | {"limit": count}}
        (folder / name).write_text(tomlkit.dumps(json.loads(json.dumps(tables, default=str))))
    if case.maker:
        made(f"{case.maker}({count})", folder=folder)
    name = models[-1].get("name", Path(models[-1]["path"]).stem) if models else ""
    return words | {"seeds": str(case.seeds.get("path")), "name": name}


def measure(code: Path, folder: Path, way: str, words: list[str]) -> Cost:
    for old in folder.glob("out*"):
        shutil.rmtree(old) if old.is_dir() else old.unlink()
    with (folder / "errors.txt").open("w+") as errors:
        status, seconds, peak = in_child(
            [Path(__file__).with_name("timed.py"), way, *words],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(code)},
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        errors.seek(0)
        said = errors.read()
    if status not in (0, 1) or "Traceback" in said:  # 1 is a verdict
        raise Failed(" ".join(said.splitlines()[-1:]) or f"status {status}")
    in_runtimes = float((folder / "runtime.txt").read_text())
    return Cost(seconds, in_runtimes, peak // 2**20, findings_in(folder / "out"))


def findings_in(run: Path) -> str:
    if not (run / "findings.jsonl").is_file():
        return "–"
    levels = [json.loads(line)["level"] for line in (run / "findings.jsonl").open("rb")]
    return f"{len(levels)}, {len(levels) - levels.count('close')}, {levels.count('confident')}"


def cost_of(job: Job, case: Case, code: Path, folder: Path, repeats: int) -> Cost:
    """The least of some tries, since other work on the machine only ever adds time."""
    names, how = lay_out(folder, case, case.sizes[SIZES.index(job.size)]), COMMANDS[job.command]
    if how.needs_run and not (folder / "audit").exists():
        measure(code, folder, "terminal", ["run", "--config", "case.toml", "--out", "audit"])
    words = how.typed.split() if job.way == "terminal" else [how.called]
    words = [word.format(**names) for word in words]
    tries = [measure(code, folder, job.way, words) for _ in range(repeats)]
    if job.command == "run" and not (folder / "audit").exists():
        (folder / "out").rename(folder / "audit")
    return min(tries, key=lambda cost: cost.seconds)


def row(job: Job, case: Case, old: Path | None, work: Path, repeats: int) -> tuple[object, ...]:
    count = case.sizes[SIZES.index(job.size)] if COMMANDS[job.command].has_sizes else "–"
    try:
        new = cost_of(job, case, ROOT, work / "new" / job.case / job.size, repeats)
    except (Failed, subprocess.CalledProcessError) as error:
        return job, count, f"failed: {error}"
    cells = job, count, f"{new.seconds:.2f}", f"{new.in_runtimes:.2f}", new.megabytes, new.findings
    if not (old and case.in_release and COMMANDS[job.command].in_release):
        return *cells, *"––––"
    try:
        was = cost_of(job, case, old, work / "old" / job.case / job.size, repeats)
    except Failed as error:
        return *cells, f"refused: {error}"
    ratio = was.seconds / new.seconds
    return *cells, f"{was.seconds:.2f}", was.megabytes, was.findings, f"{ratio:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.everything", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=["*"], metavar="ROW", help="such as digits or '*/small/run'"
    )
    parser.add_argument("--list", action="store_true", help="name the rows, and run nothing")
    parser.add_argument("--repeats", type=int, default=1, help="report the least of so many")
    parser.add_argument("--alone", action="store_true", help=f"leave out {RELEASE}")
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave it to look at")
    options, known = parser.parse_args(), cases(data_folder())
    if not (chosen := list(jobs(known, options.only))):
        sys.exit("No row has such a name; see --list. Most need DXONNX_DATA.")
    if options.list:
        print(*chosen, sep="\n")
        return
    with tempfile.TemporaryDirectory() as name:
        work = (options.keep or Path(name)).resolve()
        old = None if options.alone else released(Path(name))
        for code in filter(None, (ROOT, old)):
            compileall.compile_dir(code / "dxonnx", quiet=1)
        print_table(
            HEADINGS, (row(job, known[job.case], old, work, options.repeats) for job in chosen)
        )
    print_machine()


if __name__ == "__main__":
    main()
