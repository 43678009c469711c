"""Tracing training samples whose label was changed from 9 to 1."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.paper import networks
from benchmarks.paper.tables import Results, percent
from benchmarks.paper.trial import Digits, Trial
from dxonnx.core.progress import Listener
from dxonnx.store.reader import RunFolder
from dxonnx.tools.repair.case import DataFiles
from dxonnx.tools.repair.trace import Method, Question, trace_samples

_TRAIN, _OTHER, _SEEDS = 5000, 4000, 1000
_TRUE, _FALSE, _SHARE = 9, 1, 0.3

Row = dict[str, str]


def measure(trial: Trial, results: Results) -> None:
    clean, other, seeds = trial.digits(_TRAIN, _OTHER, _SEEDS)
    nines = np.flatnonzero(clean.labels == _TRUE)
    changed = trial.rng.choice(nines, round(_SHARE * len(nines)), replace=False)
    polluted = Digits(clean.images, clean.labels.copy())
    polluted.labels[changed] = _FALSE
    data = trial.save(polluted)
    suspect = networks.write(networks.train(polluted, trial.random_seed), trial.path(".onnx"))
    for origin, digits in {"the same digits": clean, "other digits": other}.items():
        trusted = networks.write(networks.train(digits, trial.random_seed), trial.path(".onnx"))
        run = trial.audit(trial.digit_audit([trusted, suspect], seeds))
        rejected, similar = (_trace(trial, run, data, way) for way in ("rejected", "similarity"))
        lists = {
            "`rejected`: the whole list": rejected,
            "`rejected`: as many as were changed": rejected[: len(changed)],
            "`similarity`: as many as were changed": similar[: len(changed)],
            "`similarity`: twice as many": similar[: 2 * len(changed)],
            "`similarity`: each finding's nearest": _nearest(similar),
        }
        for name, rows in lists.items():
            hits = np.isin([int(row["index"]) for row in rows], changed).sum()
            figures = {
                "Listed": len(rows),
                "Recall, %": percent(hits, len(changed)),
                "Precision, %": percent(hits, len(rows)),
            }
            results.add(f"Trusted model trained on {origin}", name, figures)


def _trace(trial: Trial, run: RunFolder, data: Path, method: Method) -> list[Row]:
    question = Question(DataFiles(data), trusted=run.manifest.models[0].name, method=method)
    result = trace_samples(run.path, (), trial.path(), question, Listener())
    with Path(result.csv).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _nearest(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if int(row["nearest_to"])]
