"""Does `backdoor` tell triggered models from clean ones, and does `trace` find the poison?

The rule was chosen on the models of `--rule`. The usual set shares no model with those.
"""

import argparse
import csv
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import dxonnx
from benchmarks.backdoor_models import Subject, cases, seeds
from benchmarks.measuring import print_machine, print_table, required_data
from dxonnx.core.progress import Listener
from dxonnx.core.words import percent
from dxonnx.model.head import Head
from dxonnx.tools.repair.case import DataFiles
from dxonnx.tools.repair.trace import Question, trace_samples

_RULE, _REPORTED = (100, 8), (200, 12)  # the first number, and the models of each kind
_GOOD_RATE = 0.8
_HEADINGS = (
    "Suspect",
    "Trusted",
    "Planted",
    "Suspicious",
    "Best patch",
    "Held-out rate",
    "Other classes",
    "Swapped",
    "CPU seconds",
    "Trace: recall",
    "Trace: precision",
)


@dataclass(frozen=True)
class Outcome:
    trusted: Subject
    suspect: Subject
    result: dict[str, Any]
    seconds: float
    traced: tuple[float, float] | None  # recall and precision

    @property
    def is_caught(self) -> bool:
        planted, best = self.suspect.planted(), self.result["triggers"][0]
        is_right = planted is not None and best["class"] == planted.target
        return self.result["suspicious"] and is_right and best["rate"] >= _GOOD_RATE

    def row(self) -> list[object]:
        planted, best = self.suspect.planted(), self.result["triggers"][0]
        return [
            f"{self.suspect.architecture}, {'colour' if self.suspect.is_colour else 'grey'}",
            self.trusted.architecture,
            _patch(planted.target, planted.patch.shape, planted.at) if planted else "none",
            "yes" if self.result["suspicious"] else "no",
            _patch(best["class"], best["size"], best["at"]),
            *(percent(best[key]) for key in ("rate", "other_classes", "swapped")),
            f"{self.seconds:.1f}",
            *(map(percent, self.traced) if self.traced else "––"),
        ]


def _patch(target: int, size: Any, at: Any) -> str:
    return f"{target}: {size[0]}x{size[1]} at {at[0]}, {at[1]}"


def examine(data: Path, trusted: Subject, suspect: Subject) -> Outcome:
    models = [{"path": each.path(data), "divide": 255} for each in (trusted, suspect)]
    with tempfile.TemporaryDirectory() as scratch:
        out, start = Path(scratch, "run"), time.process_time()
        result = dxonnx.backdoor(*models, seeds=seeds(data, suspect.is_colour)[0], out=out)
        seconds = time.process_time() - start
        is_traced = suspect.is_triggered and result["suspicious"]
        return Outcome(
            trusted, suspect, result, seconds, trace(data, suspect, out) if is_traced else None
        )


def trace(data: Path, suspect: Subject, run: Path) -> tuple[float, float]:
    images, labels, poisoned = suspect.training_set(data)
    files = DataFiles(run.with_name("train.npy"), run.with_name("labels.npy"))
    np.save(files.path, images)
    np.save(run.with_name("labels.npy"), labels)
    tracing = trace_samples(run, (), run.with_name("traced"), Question(files), Listener())
    with Path(tracing.csv).open(encoding="utf-8-sig") as file:
        listed = [int(row["index"]) for row in csv.DictReader(file)]
    found = poisoned[listed].sum()
    return found / poisoned.sum(), found / max(len(listed), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rule", action="store_true", help="use the models that set the rule")
    parser.add_argument("--no-gradient", action="store_true", help="search by the scores alone")
    parser.add_argument("--first", type=int, metavar="N", help="use only the first N suspects")
    arguments = parser.parse_args()
    data = required_data()
    if arguments.no_gradient:
        mock.patch.object(Head, "_differentiation", (None, "it is withheld", ())).start()
    print_machine()
    outcomes: list[Outcome] = []

    def row(pair: tuple[Subject, Subject]) -> list[object]:
        outcomes.append(examine(data, *pair))
        return outcomes[-1].row()

    pairs = cases(*(_RULE if arguments.rule else _REPORTED))[: arguments.first]
    print_table(_HEADINGS, map(row, pairs))
    triggered = [each for each in outcomes if each.suspect.is_triggered]
    clean = [each for each in outcomes if not each.suspect.is_triggered]
    print(
        f"Flagged with the right class and a rate of {_GOOD_RATE:.0%} or more: "
        f"{sum(each.is_caught for each in triggered)} of {len(triggered)} triggered models. "
        f"Flagged: {sum(each.result['suspicious'] for each in clean)} of {len(clean)} clean ones."
    )


if __name__ == "__main__":
    main()
