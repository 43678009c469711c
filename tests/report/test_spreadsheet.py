import csv

from tests.report.runs import HOSTILE, csv_rows, findings


def test_one_row_per_finding(digits):
    rows, found = csv_rows(digits), findings(digits)
    assert [row["file"] for row in rows] == [finding["file"] for finding in found]
    for number, (row, finding) in enumerate(zip(rows, found, strict=True), 1):
        assert (int(row["finding"]), int(row["seed"])) == (number, finding["seed"])
        assert [int(row[f"m{n} prediction"]) for n in range(3)] == finding["predictions"]
        assert [float(row[f"m{n} confidence"]) for n in range(3)] == finding["confidences"]
        assert (row["change"], row["cross-validation"]) == (finding["change"], "held")


def test_formulas_stay_text(hostile):
    assert (hostile / "findings.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    row = next(row for row in csv_rows(hostile) if row["seed"] == "3")
    assert row["change"] == f"'-count{HOSTILE}: 3 → 5"
    assert row["seed name"] == f"'@row3{HOSTILE}"
    assert row[f"'{HOSTILE} prediction"] == f"'{HOSTILE}"
    assert not any(cell.startswith(tuple("=+-@")) for cell in (*row, *row.values()))


def test_negative_numbers_stay_numbers(steering):
    with (steering / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    angles = [row[f"m{n} prediction"] for n in range(3)]
    assert angles == findings(steering)[0]["predictions"] and min(angles) < 0
    assert row["label"] == -0.15 and row["change"].startswith("column 0: ")
