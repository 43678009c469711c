"""A comparison as JUnit XML. It holds a failure just when `compare` exits with 1."""

from pathlib import Path

from dxonnx.report.junit import Case, write_suite
from dxonnx.store.manifest import Manifest


def write_limits(manifest: Manifest, path: Path) -> None:
    comparison, cases = manifest.comparison, list[Case]()
    assert comparison is not None
    checks = comparison.checks()
    for pair in comparison.pairs:
        name = manifest.models[pair.candidate].name + (f", {pair.head}" if pair.head else "")
        grounds = " ".join([pair.reason, *(each.text for each in pair.causes)])
        own = [each for each in checks if each.pair is pair]
        if own[0].name != "verdict":
            said = f"Limits decide in the place of its verdict, '{pair.verdict}'. {grounds}"
            cases.append(("dxonnx.verdicts", name, ("skipped", said)))
        for each in own:
            group, title, text = "dxonnx.limits", f"{name}: {each.name}", each.text
            if each.name == "verdict":
                group, title, text = "dxonnx.verdicts", name, f"{each.text} {grounds}"
            cases.append((group, title, (None if each.passed else "failure", text)))
    write_suite(manifest, cases, comparison.seconds, path)
