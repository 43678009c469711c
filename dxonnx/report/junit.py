"""A run's outcome as JUnit XML. It holds a failure just when `--fail-above` makes the run fail."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from dxonnx.audit.gate import Condition, finding_at, rate_gate
from dxonnx.core.destinations import check_junit
from dxonnx.core.errors import RunFolderError
from dxonnx.core.words import counted, plain
from dxonnx.portable.oracles.base import Level
from dxonnx.report.rates import Rate
from dxonnx.report.wording import search_name
from dxonnx.store.manifest import ConstraintCounts, Manifest, now
from dxonnx.store.reader import MANIFEST, RunFolder
from dxonnx.store.writer import write_whole, writing

Outcome = tuple[Literal["failure", "error", "skipped"] | None, str]
Case = tuple[str, str, Outcome]  # its group, its name and how it went


@contextmanager
def junit_guard(path: Path | None, out: Path) -> Iterator[None]:
    """Around all the work of a command that makes the run folder `out` and then writes `path`.

    Until the result is there, the file holds an error, which is what a killed process leaves.
    """
    if path is None:
        yield
        return
    check_junit(path, out)
    # A new run needs its folder empty, and so does the next try after a refusal.
    is_inside = path.resolve().is_relative_to(out.resolve())

    def write_error(message: str) -> None:
        if not is_inside or (out / MANIFEST).exists():
            _write([("dxonnx", "the command finishes", ("error", message))], path)

    write_error("The command did not finish.")
    try:
        yield
    except BaseException as error:
        with suppress(RunFolderError):  # the first error is the one to show
            write_error("Interrupted." if isinstance(error, KeyboardInterrupt) else str(error))
        raise


def write_junit(
    folder: RunFolder, path: Path, fail_above: float | None, level: Level = "close"
) -> None:
    manifest, counts = folder.manifest, folder.manifest.counts.from_level(level)
    gate = rate_gate(folder, fail_above, level)
    exceeded = fail_above if any(each.failed for each in gate) else None
    cases = [
        *(("dxonnx.gate", each.name, _condition(each)) for each in gate),
        *(
            (
                "dxonnx.constraints",
                search_name(each.constraint, each.head),
                _constraint(each, exceeded, level),
            )
            for each in counts.constraints
        ),
        ("dxonnx.validation", "findings hold when run again", _validation(manifest)),
    ]
    write_suite(manifest, cases, manifest.search_seconds, path)


def write_suite(manifest: Manifest, cases: list[Case], seconds: float, path: Path) -> None:
    facts = [(f"sha256 of {model.name}", model.sha256) for model in manifest.models]
    facts += [("provider", manifest.provider), ("stop", manifest.stop_reason)]
    _write(cases, path, seconds, manifest.started, facts)


def _write(
    cases: list[Case],
    path: Path,
    seconds: float = 0,
    started: str | None = None,
    facts: Sequence[tuple[str, str]] = (),
) -> None:
    kinds = [outcome[0] for _, _, outcome in cases]
    totals = {
        "tests": str(len(cases)),
        "failures": str(kinds.count("failure")),
        "errors": str(kinds.count("error")),
        "time": f"{seconds:.3f}",
    }
    root = ElementTree.Element("testsuites", totals, name="dxonnx")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        totals,
        name="dxonnx",
        skipped=str(kinds.count("skipped")),
        timestamp=plain((started or now()).removesuffix("+00:00")),
    )
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in facts:
        ElementTree.SubElement(properties, "property", name=plain(name), value=plain(value))
    for group, name, (kind, message) in cases:
        case = ElementTree.SubElement(
            suite, "testcase", classname=group, name=plain(name), time="0"
        )
        if kind:
            ElementTree.SubElement(case, kind, message=plain(message)).text = plain(message)
        ElementTree.SubElement(case, "system-out").text = plain(message)
    ElementTree.indent(root)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, [ElementTree.tostring(root, "utf-8", xml_declaration=True), b"\n"])


def _condition(condition: Condition) -> Outcome:
    if condition.met is None:
        return "skipped", condition.message
    return None if condition.met else "failure", condition.message


def _constraint(counts: ConstraintCounts, exceeded: float | None, level: Level) -> Outcome:
    """Once the gate has failed, so does each constraint that would have failed it alone."""
    cut = ""
    if counts.cut_short:
        cut = f" The search of {counted(counts.cut_short, 'seed')} was cut short."
    if not counts.has_rate:
        ended = counted(counts.searched, "seed") if counts.searched else "No seed"
        none = f", with no {finding_at(level).removeprefix('a ')}" if counts.searched else ""
        return "skipped", f"{ended} searched to the end under this constraint{none}.{cut}"
    rate = Rate(*counts.found)
    seeds = counted(rate.total, "seed")
    if not rate.count:
        none = "None" if level == "close" else f"No {finding_at(level).removeprefix('a ')}"
        return None, f"{none} found within this budget, from {seeds}."
    message = f"{rate.count:,} of {seeds} ({rate}) with {finding_at(level)}.{cut}"
    if exceeded is not None and rate.share > exceeded:
        return "failure", message
    return None if counts.searched else "skipped", message


def _validation(manifest: Manifest) -> Outcome:
    """Findings that do not hold leave the exit status alone, so they make this inconclusive."""
    check = manifest.validation
    if check is None:
        return "skipped", "The findings were not run again."
    if not manifest.counts.findings:
        return "skipped", "There were no findings to run again."
    message = (
        f"On {' and '.join(check.providers)}: {check.held:,} held, "
        f"{check.one_provider_only:,} on one provider only, {check.failed:,} did not hold."
    )
    return "skipped" if check.failed else None, message
