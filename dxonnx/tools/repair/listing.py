"""The traced samples as a CSV file."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dxonnx.core.records.findings import Prediction
from dxonnx.io.tables.cells import defuse
from dxonnx.kinds.base.wording import Presenter
from dxonnx.tools.repair.ranking import Lead

_COLUMNS = "rank index name label trusted suspect score finding nearest_to"


@dataclass(frozen=True)
class Entry:
    lead: Lead
    name: str | None
    label: Prediction | None
    trusted: Prediction
    suspect: Prediction
    finding: str | None  # the file of the finding that it is most like


def write_csv(path: Path, entries: Sequence[Entry], presenter: Presenter[Any]) -> None:
    def said(prediction: Prediction | None) -> str | float:
        if prediction is None:
            return ""
        if isinstance(prediction, float):
            return float(f"{prediction:.7g}")
        if isinstance(prediction, int) and not presenter.class_names:
            return prediction
        return defuse(presenter.describe(prediction))

    # The byte order mark makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)  # or a ';' could start a new cell
        writer.writerow(_COLUMNS.split())
        for rank, entry in enumerate(entries, 1):
            lead = entry.lead
            classes = map(said, (entry.label, entry.trusted, entry.suspect))
            match = (defuse(entry.finding), lead.nearest_to) if entry.finding else ("", "")
            name = defuse(entry.name or "")
            writer.writerow([rank, lead.index, name, *classes, round(lead.score, 6), *match])
