"""The paper's five domains, each from its config file: `python -m benchmarks.domains [NAME...]`."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import dxonnx
from benchmarks.measuring import domain_config, print_machine, print_table, required_data

DOMAINS = ("mnist", "imagenet", "driving", "pdf", "android")


def audit(domain: str, data: Path) -> Iterator[tuple[object, ...]]:
    with tempfile.TemporaryDirectory() as out:
        # The paper stops at the first disagreement, so its times hold no amplifying.
        plain = {"search": {"amplify": False}}
        summary = dxonnx.run(config=domain_config(domain, data), out=out, settings=plain).summary()
    counts = summary["counts"]
    if summary["validation"]["failed"]:
        sys.exit(f"{domain}: {summary['validation']['failed']} findings did not reproduce")
    each_finding = f"{summary['search_seconds'] / max(counts['findings'], 1):.2g}"
    for at, each in enumerate(counts["constraints"]):
        share = each["findings"] / max(each["searched"], 1)
        found = f"`{each['constraint']}`", f"{each['findings']:,} ({share:.1%})"
        yield (
            ("", "", *found, "") if at else (domain, f"{counts['agreed']:,}", *found, each_finding)
        )


def main() -> None:
    data = required_data()
    if unknown := set(sys.argv[1:]) - set(DOMAINS):
        sys.exit(f"no domain {unknown.pop()!r}; choose from {', '.join(DOMAINS)}")
    print_machine()
    rows = (row for domain in sys.argv[1:] or DOMAINS for row in audit(domain, data))
    print_table(
        ("Domain", "Seeds", "Constraint", "Confirmed findings", "Seconds per finding"), rows
    )


if __name__ == "__main__":
    main()
