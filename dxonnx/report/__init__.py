"""What a run folder says to people and to other programs."""

from pathlib import Path

from dxonnx.findings import RunFolder


def write_report(folder: RunFolder) -> Path:
    return folder.path / "report.html"


def write_junit(folder: RunFolder, path: Path, fail_above: float | None) -> None:
    raise NotImplementedError
