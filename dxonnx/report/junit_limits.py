"""A comparison as JUnit XML. It holds a failure just when one of the user's limits fails."""

from pathlib import Path

from dxonnx.report.junit import Case, write_suite
from dxonnx.run_folder import Manifest


def write_limits(manifest: Manifest, path: Path) -> None:
    comparison, cases = manifest.comparison, list[Case]()
    assert comparison is not None
    for at, pair in enumerate(comparison.pairs):
        name = manifest.models[pair.candidate].name + (f", {pair.head}" if pair.head else "")
        said = " ".join([f"{pair.verdict}.", pair.reason, *(each.text for each in pair.causes)])
        # A verdict is no gate, so it neither passes nor fails.
        cases.append(("dxonnx.verdicts", name, ("skipped", f"Its verdict is {said}")))
        cases += [
            (
                "dxonnx.limits",
                f"{name}: {each.name}",
                (None if each.passed else "failure", each.text),
            )
            for each in comparison.limits
            if each.pair == at
        ]
    write_suite(manifest, cases, comparison.seconds, path)
