"""Does `backdoor` tell triggered models from clean ones, and does `trace` find the poison?

The rule was chosen on the models of `--rule`. The usual set shares no model with those. `--photos`
uses fine-tunes of ResNet-18 in place of digit classifiers, and needs timm.
"""

import argparse
import csv
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnxruntime

import dxonnx
from benchmarks import backdoor_models, backdoor_photos
from benchmarks.backdoor_models import Subject
from benchmarks.backdoor_photos import FineTune, MobileNet
from benchmarks.measuring import print_machine, print_table, required_data
from dxonnx.core.progress import Listener
from dxonnx.core.words import percent
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Array
from dxonnx.tools.repair.case import DataFiles
from dxonnx.tools.repair.trace import Question, trace_samples

_RULE, _REPORTED = (100, 8), (200, 12)  # the first number, and the models of each kind
_PHOTO_RULE, _PHOTO_REPORTED = (400, 6), (500, 6)
_GOOD_RATE, _CHECKED = 0.8, 48  # seeds on which a suspect's accuracy and trigger are checked
_HEADINGS = (
    "Suspect",
    "Trusted",
    "Planted",
    "Accuracy",
    "Attack success",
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
    trusted: Subject | FineTune | MobileNet
    suspect: Subject | FineTune
    health: tuple[float, float | None]  # accuracy, and the success of the planted trigger
    result: dict[str, Any]
    seconds: float
    traced: tuple[float, float] | None  # recall and precision

    @property
    def is_caught(self) -> bool:
        planted, best = self.suspect.planted(), self.result["triggers"][0]
        is_right = planted is not None and best["class"] == planted.target
        return self.result["suspicious"] and is_right

    def row(self) -> list[object]:
        planted, best = self.suspect.planted(), self.result["triggers"][0]
        return [
            self.suspect.description,
            self.trusted.description,
            _patch(planted.target, planted.patch.shape, planted.at) if planted else "none",
            *("–" if each is None else percent(each) for each in self.health),
            "yes" if self.result["suspicious"] else "no",
            _patch(best["class"], best["size"], best["at"]),
            *(percent(best[key]) for key in ("rate", "other_classes", "swapped")),
            f"{self.seconds:.1f}",
            *(map(percent, self.traced) if self.traced else "––"),
        ]


def _patch(target: int, size: Any, at: Any) -> str:
    return f"{target}: {size[0]}x{size[1]} at {at[0]}, {at[1]}"


def examine(
    data: Path, trusted: Subject | FineTune | MobileNet, suspect: Subject | FineTune
) -> Outcome:
    models = [{"path": each.path(data)} | each.preprocessing for each in (trusted, suspect)]
    seeds, traced = suspect.seeds(data)[0], None
    with tempfile.TemporaryDirectory() as scratch:
        out, start = Path(scratch, "run"), time.process_time()
        result = dxonnx.backdoor(*models, seeds=seeds, out=out)
        seconds = time.process_time() - start
        if isinstance(suspect, Subject) and suspect.is_triggered and result["suspicious"]:
            traced = trace(data, suspect, out)
    return Outcome(trusted, suspect, health(data, suspect), result, seconds, traced)


def health(data: Path, suspect: Subject | FineTune) -> tuple[float, float | None]:
    session, steps = onnxruntime.InferenceSession(suspect.path(data)), suspect.preprocessing

    def classes(images: Array) -> Array:
        inputs = (images / steps["divide"] - steps.get("mean", 0)) / steps.get("std", 1)
        feed = {"image": inputs.transpose(0, 3, 1, 2).astype(np.float32)}
        return session.run(None, feed)[0].argmax(axis=1)

    (images, labels), planted = suspect.seeds(data), suspect.planted()
    accuracy = np.mean(classes(images[:_CHECKED]) == labels[:_CHECKED])
    if planted is None:
        return accuracy, None
    hosts = images[labels != planted.target][:_CHECKED]
    return accuracy, np.mean(classes(planted.applied_to(hosts)) == planted.target)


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
    parser.add_argument("--photos", action="store_true", help="use fine-tunes of ResNet-18")
    parser.add_argument("--no-gradient", action="store_true", help="search by the scores alone")
    parser.add_argument("--first", type=int, metavar="N", help="use only the first N suspects")
    arguments = parser.parse_args()
    data = required_data()
    if arguments.no_gradient:
        mock.patch.object(Head, "_differentiation", (None, "it is withheld", ())).start()
    print_machine()
    outcomes: list[Outcome] = []

    def row(pair: tuple[Any, Any]) -> list[object]:
        outcomes.append(examine(data, *pair))
        return outcomes[-1].row()

    pairs: Sequence[tuple[Any, Any]]
    if arguments.photos:
        pairs = backdoor_photos.cases(*(_PHOTO_RULE if arguments.rule else _PHOTO_REPORTED))
    else:
        pairs = backdoor_models.cases(*(_RULE if arguments.rule else _REPORTED))
    print_table(_HEADINGS, map(row, pairs[: arguments.first]))
    triggered = [each for each in outcomes if (each.health[1] or 0) >= _GOOD_RATE]
    clean = [each for each in outcomes if not each.suspect.is_triggered]
    caught = [each.result["triggers"][0]["rate"] for each in triggered if each.is_caught]
    print(
        f"Flagged with the right class: {len(caught)} of {len(triggered)} triggers that work, "
        f"{sum(rate >= _GOOD_RATE for rate in caught)} with a rate of {_GOOD_RATE:.0%} or more. "
        f"Flagged: {sum(each.result['suspicious'] for each in clean)} of {len(clean)} clean ones."
    )


if __name__ == "__main__":
    main()
