"""Print the named tables, or all of them. Only `copies` works without DXONNX_DATA. The status is 1
if a copy gets a wrong verdict.

`--keep` saves each copy with its config, so that one can be looked into:

    python -m benchmarks.compare copies --seed 3 --only 'text classes/mask' --keep kept
    dxonnx compare --config kept/text_classes/mask_inverted.toml --out again

`rule` and `verdicts` give the ratios of int8 and float16 copies of digit models, ResNet-18 and
ViT-base.
"""

import argparse
import gc
import sys
import tempfile
import textwrap
import warnings
from collections import Counter
from pathlib import Path

from benchmarks.compare.cost import COST_HEADINGS, MEMORY_HEADINGS, cost_rows, memory_rows
from benchmarks.compare.trials.built import BUILT
from benchmarks.compare.trials.judging import Maker, Outcome, outcomes
from benchmarks.compare.trials.real import photo_families, real_families
from benchmarks.compare.verdicts import HEADINGS, rule_rows, verdict_rows
from benchmarks.copies import silence_tools
from benchmarks.measuring import data_folder, print_machine, print_table

MEASURED = {
    "memory": (MEMORY_HEADINGS, memory_rows),
    "rule": (HEADINGS, rule_rows),
    "verdicts": (HEADINGS, verdict_rows),
    "cost": (COST_HEADINGS, cost_rows),
}
# Memory comes first, while the process is still small.
TABLES = "memory", "copies", "photos", "rule", "verdicts", "cost"
_CAUSE_WIDTH = 110


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    parser.add_argument("--seed", type=int, default=0, help="draws the weights and the seeds")
    parser.add_argument("--only", default="", metavar="FAMILY/COPY", help="parts of their names")
    parser.add_argument("--keep", type=Path, help="a folder for each copy's file and config")
    parser.add_argument("--together", action="store_true", help="also compare a family in one call")
    options, data = parser.parse_args(), data_folder()
    known = TABLES if data else ("copies",)
    if unknown := set(options.tables) - set(known):
        parser.error(f"{', '.join(unknown)}: no such table, or it needs DXONNX_DATA")
    warnings.filterwarnings("ignore", module="onnxruntime")
    silence_tools()
    print_machine()
    gc.freeze()  # each call collects garbage, and would go over all that is imported
    mistakes = 0
    for name in options.tables or known:
        if name == "copies":
            mistakes += _try(BUILT | (real_families(data) if data else {}), options)
        elif name == "photos":
            mistakes += _try(photo_families(data), options)
        else:
            headings, rows = MEASURED[name]
            print_table(headings, rows(data))
    if mistakes:
        sys.exit(f"Wrong verdicts: {mistakes}")


def _try(families: dict[str, Maker], options: argparse.Namespace) -> int:
    """Prints each copy's verdict and the totals, and returns how many were wrong."""
    family, _, copy = options.only.partition("/")
    seen: list[Outcome] = []

    def row(each: Outcome) -> list[str]:
        seen.append(each)
        verdict = f"**{each.verdict}: {each.mistake}**" if each.mistake else each.verdict
        cause = textwrap.shorten(each.cause, _CAUSE_WIDTH, placeholder=" …")
        return [each.family, each.copy, each.truth, verdict, cause]

    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).resolve()
        rows = (
            row(each)
            for name, make in families.items()
            if family in name
            for each in outcomes(name, make, options.seed, root, copy, together=options.together)
        )
        print_table(["Family", "Copy", "It is", "Verdict", "Cause"], rows)
    if not seen:
        sys.exit(f"No copy matches {options.only!r}")
    verdicts = "same", "close", "unsure", "differs", "broken", "refused"
    counts = Counter((each.truth, each.verdict) for each in seen)
    totals = [
        [truth, *(counts[truth, verdict] for verdict in verdicts)]
        for truth in ("exact", "faithful", "bad")
    ]
    print_table(["Copies", *verdicts], totals)
    return sum(each.mistake is not None for each in seen)


if __name__ == "__main__":
    main()
