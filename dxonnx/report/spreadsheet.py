"""findings.csv: every finding as one row, in a form that Excel opens as it is."""

import codecs
import csv
import io
from collections.abc import Iterator
from typing import Any

from dxonnx.core.errors import SeedError
from dxonnx.core.records.findings import Finding
from dxonnx.core.words import plain
from dxonnx.io.tables.cells import defuse
from dxonnx.kinds.base.wording import Cell, Presenter
from dxonnx.report.evidence import StoredEvidence
from dxonnx.report.tally import Tally
from dxonnx.store.reader import RunFolder

_LONGEST_CELL = 32_000  # Excel's limit is 32,767 characters
_YES_OR_NO = {True: "yes", False: "no", None: None}


def csv_lines(folder: RunFolder, tally: Tally) -> Iterator[bytes]:
    extras = [*dict.fromkeys(name for each in tally.presenters.values() for name in each.columns)]
    has_heads = len(tally.presenters) > 1
    per_model = ["on seed", "prediction", *extras]
    yield codecs.BOM_UTF8  # without it Excel assumes the local code page
    yield _line(
        [
            *("finding", "seed", "seed name", "constraint"),
            *(["head"] if has_heads else []),
            *("change", "size", "unit", "dissenter", "label"),
            *(f"{name} {what}" for name in tally.names for what in per_model),
            *("margin", "cross-validation", "file"),
            *("level", "survives", "strongest change", "strongest size"),
            *(f"{name} strongest prediction" for name in tally.names),
            *("strongest margin", "strongest survives", "strongest file", "strongest dissenter"),
        ]
    )
    units = {each.constraint: each.unit for each in folder.manifest.counts.constraints}
    for number, finding in enumerate(map(tally.as_shown, folder.records(Finding)), 1):
        check, alone = tally.checks.get(finding.file), finding.dissenter
        presenter = tally.presenters[finding.head]
        yield _line(
            [
                number,
                finding.seed,
                finding.seed_name,
                finding.constraint,
                *([finding.head] if has_heads else []),
                tally.inputs.change(finding),
                finding.size,
                units.get(finding.constraint),
                None if alone is None else tally.names[alone],
                None if finding.label is None else presenter.cell(finding.label),
                *_answers(presenter, _in_full(folder, presenter, finding), extras),
                float(f"{finding.margin:.6g}"),
                check.status if check else None,
                finding.file,
                finding.level,
                _YES_OR_NO[finding.survives],
                *_strongest(folder, tally, finding),
            ]
        )


def _strongest(folder: RunFolder, tally: Tally, finding: Finding) -> list[Cell]:
    if finding.strongest is None:
        return [None] * (6 + len(tally.names))
    presenter, strongest = tally.presenters[finding.head], finding.at_strongest
    return [
        tally.inputs.change(strongest),
        strongest.size,
        *map(presenter.cell, _in_full(folder, presenter, strongest).predictions),
        float(f"{strongest.margin:.6g}"),
        _YES_OR_NO[strongest.survives],
        strongest.file,
        None if strongest.dissenter is None else tally.names[strongest.dissenter],
    ]


def _in_full(folder: RunFolder, presenter: Presenter[Any], finding: Finding) -> Finding:
    """Of a long answer, the record holds only a part. A cell has room for more."""
    if finding.answers_file is None or not presenter.abridges:
        return finding
    try:
        return finding.model_copy(update=presenter.in_full(StoredEvidence(folder, finding).answers))
    except SeedError:
        missing = ["answers file missing or damaged"] * len(finding.predictions)
        return finding.model_copy(update={"predictions": missing, "seed_predictions": missing})


def _answers(presenter: Presenter[Any], finding: Finding, extras: list[str]) -> Iterator[Cell]:
    for model, prediction in enumerate(finding.predictions):
        seen = finding.seed_predictions
        yield presenter.cell(seen[model]) if seen else None
        yield presenter.cell(prediction)
        own = dict(zip(presenter.columns, presenter.cells(finding, model), strict=True))
        yield from map(own.get, extras)


def _line(cells: list[Cell]) -> bytes:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, cells))
    return line.getvalue().encode()


def _inert(cell: Cell) -> Cell:
    return defuse(plain(cell, _LONGEST_CELL)) if isinstance(cell, str) else cell
