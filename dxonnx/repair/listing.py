"""The traced samples as a CSV file."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dxonnx.findings import Manifest
from dxonnx.findings.records import Prediction
from dxonnx.repair.ranking import Lead

_COLUMNS = "rank index name label trusted suspect score finding nearest_to"
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Entry:
    lead: Lead
    name: str | None
    label: Prediction | None
    trusted: Prediction
    suspect: Prediction
    finding: str | None  # the file of the finding that it is most like


def write_csv(path: Path, entries: Sequence[Entry], manifest: Manifest) -> None:
    def said(prediction: Prediction | None) -> str | float:
        if prediction is None:
            return ""
        if isinstance(prediction, float):
            return float(f"{prediction:.7g}")
        return _text(manifest.describe(prediction))

    # The byte order mark makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS.split())
        for rank, entry in enumerate(entries, 1):
            lead = entry.lead
            classes = map(said, (entry.label, entry.trusted, entry.suspect))
            match = (_text(entry.finding), lead.nearest_to) if entry.finding else ("", "")
            name = _text(entry.name or "")
            writer.writerow([rank, lead.index, name, *classes, f"{lead.score:.6g}", *match])


def _text(cell: str) -> str:
    """Anyone's text, which a spreadsheet will not take for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
