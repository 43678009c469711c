"""A run's outcome as JUnit XML. It holds a failure just when `--fail-above` makes the run fail."""

from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from dxonnx.errors import RunFolderError
from dxonnx.findings import Manifest, RunFolder, write_whole
from dxonnx.findings.manifest import ConstraintCounts, Counts
from dxonnx.findings.store import writing
from dxonnx.report.rates import Rate
from dxonnx.report.wording import counted, plain

Outcome = tuple[Literal["failure", "skipped"] | None, str]


def write_junit(folder: RunFolder, path: Path, fail_above: float | None) -> None:
    manifest, counts = folder.manifest, folder.manifest.counts
    gate = _gate(counts, fail_above)
    exceeded = fail_above if gate[0] == "failure" else None
    cases = [
        ("dxonnx.gate", "share of seeds with a finding", gate),
        *(
            ("dxonnx.constraints", each.constraint, _constraint(each, exceeded))
            for each in counts.constraints
        ),
        ("dxonnx.validation", "findings hold when run again", _validation(manifest)),
    ]
    kinds = [outcome[0] for _, _, outcome in cases]
    totals = {
        "tests": str(len(cases)),
        "failures": str(kinds.count("failure")),
        "errors": "0",
        "time": f"{manifest.search_seconds:.3f}",
    }
    root = ElementTree.Element("testsuites", totals, name="dxonnx")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        totals,
        name="dxonnx",
        skipped=str(kinds.count("skipped")),
        timestamp=plain(manifest.started.removesuffix("+00:00")),
    )
    properties = ElementTree.SubElement(suite, "properties")
    facts = [(f"sha256 of {model.name}", model.sha256) for model in manifest.models]
    for name, value in [*facts, ("provider", manifest.provider), ("stop", manifest.stop_reason)]:
        ElementTree.SubElement(properties, "property", name=plain(name), value=plain(value))
    for group, name, (kind, message) in cases:
        case = ElementTree.SubElement(
            suite, "testcase", classname=group, name=plain(name), time="0"
        )
        if kind:
            ElementTree.SubElement(case, kind, message=plain(message))
        ElementTree.SubElement(case, "system-out").text = plain(message)
    ElementTree.indent(root)
    with writing(path):
        if path.exists() and not path.is_file():
            raise RunFolderError(f"{path}: not an ordinary file; --junit needs a file to write")
        path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, [ElementTree.tostring(root, "utf-8", xml_declaration=True), b"\n"])


def _found(rate: Rate) -> str:
    if not rate.count:
        return f"None found within this budget, from {counted(rate.total, 'seed')}"
    return f"{rate.count:,} of {counted(rate.total, 'seed')} ({rate}) with a finding"


def _gate(counts: Counts, fail_above: float | None) -> Outcome:
    found = _found(Rate(counts.seeds_with_finding, counts.agreed))
    if fail_above is None:
        return "skipped", f"{found}; no --fail-above was given."
    return "failure" if counts.rate > fail_above else None, f"{found}; {fail_above:.2%} may have."


def _constraint(counts: ConstraintCounts, exceeded: float | None) -> Outcome:
    """Once the gate has failed, so does each constraint that would have failed it alone."""
    if not counts.searched:
        return "skipped", "No seed was searched under this constraint."
    rate = Rate(counts.findings, counts.searched)
    return "failure" if exceeded is not None and rate.share > exceeded else None, f"{_found(rate)}."


def _validation(manifest: Manifest) -> Outcome:
    """Findings that do not hold leave the exit status alone, so they make this inconclusive."""
    check = manifest.validation
    if check is None:
        return "skipped", "The findings were not run again."
    message = (
        f"On {' and '.join(check.providers)}: {check.held:,} held, "
        f"{check.one_provider_only:,} on one provider only, {check.failed:,} did not hold."
    )
    return "skipped" if check.failed else None, message
