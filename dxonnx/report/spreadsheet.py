"""findings.csv: every finding as one row, in a form that Excel opens as it is."""

import codecs
import csv
import io
import json
from collections.abc import Iterator

from dxonnx.report.tally import Tally
from dxonnx.report.wording import column_moves
from dxonnx.run_folder import Finding, RunFolder
from dxonnx.run_folder.records import Prediction
from dxonnx.seeds.tables.cells import defuse
from dxonnx.words import describe, plain

_LONGEST_CELL = 32_000  # Excel's limit is 32,767 characters
_MOST_MOVES = 4000  # more cannot fit in a cell

Cell = str | int | float | None


def csv_lines(folder: RunFolder, tally: Tally) -> Iterator[bytes]:
    yield codecs.BOM_UTF8  # without it Excel assumes the local code page
    yield _line(_header(folder, tally))
    units = {each.constraint: each.unit for each in folder.manifest.counts.constraints}
    for number, finding in enumerate(folder.records(Finding), 1):
        check, alone = tally.checks.get(finding.file), finding.dissenter
        yield _line(
            [
                number,
                finding.seed,
                finding.seed_name,
                finding.constraint,
                _change(folder, finding),
                finding.size,
                units.get(finding.constraint),
                None if alone is None else folder.manifest.models[alone].name,
                _prediction(folder, finding.label),
                *_answers(folder, tally, finding),
                float(f"{finding.margin:.6g}"),
                check.status if check else None,
                finding.file,
            ]
        )


def _header(folder: RunFolder, tally: Tally) -> list[Cell]:
    per_model = ["on seed", "prediction"] + ["confidence"] * tally.has_confidences
    return [
        *("finding", "seed", "seed name", "constraint", "change", "size", "unit"),
        *("dissenter", "label"),
        *(f"{model.name} {what}" for model in folder.manifest.models for what in per_model),
        *("margin", "cross-validation", "file"),
    ]


def _answers(folder: RunFolder, tally: Tally, finding: Finding) -> Iterator[Cell]:
    for model, prediction in enumerate(finding.predictions):
        seen = finding.seed_predictions
        yield _prediction(folder, seen[model] if seen else None)
        yield _prediction(folder, prediction)
        if tally.has_confidences:
            yield finding.confidences[model] if finding.confidences else None


def _prediction(folder: RunFolder, prediction: Prediction | None) -> Cell:
    if isinstance(prediction, list):
        return json.dumps(prediction)
    if isinstance(prediction, int) and folder.manifest.class_names:
        return describe(prediction, folder.manifest.class_names)
    return prediction


def _change(folder: RunFolder, finding: Finding) -> str:
    moves = column_moves(folder.space, finding.columns[:_MOST_MOVES])
    return ", ".join(f"{name}: {old} → {new}" for name, old, new in moves) or finding.change


def _line(cells: list[Cell]) -> bytes:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, cells))
    return line.getvalue().encode()


def _inert(cell: Cell) -> Cell:
    return defuse(plain(cell, _LONGEST_CELL)) if isinstance(cell, str) else cell
