"""`python -m benchmarks.compare [memory] [rule] [verdicts] [cost]`; by default, all four."""

import logging
import sys

from benchmarks.compare.cost import COST_HEADINGS, MEMORY_HEADINGS, cost_rows, memory_rows
from benchmarks.compare.draws import HEADINGS
from benchmarks.compare.rule import rule_rows
from benchmarks.compare.verdicts import verdict_rows
from benchmarks.measuring import data_folder, print_machine, print_table
from dxonnx.runtime.session import silence_onnxruntime

TABLES = {
    "memory": (MEMORY_HEADINGS, memory_rows),  # first, while the process is still small
    "rule": (HEADINGS, rule_rows),
    "verdicts": (HEADINGS, verdict_rows),
    "cost": (COST_HEADINGS, cost_rows),
}


def main() -> None:
    data, names = data_folder(), sys.argv[1:] or list(TABLES)
    if data is None or not set(names) <= set(TABLES):
        sys.exit(f"Set DXONNX_DATA, and run {__doc__}")
    logging.disable(logging.WARNING)  # the quantiser's advice
    silence_onnxruntime()
    print_machine()
    for name in names:
        headings, rows = TABLES[name]
        print_table(headings, rows(data))


if __name__ == "__main__":
    main()
