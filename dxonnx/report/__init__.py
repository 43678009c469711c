"""What a run folder says to people and to other programs. None of it needs the models."""

from pathlib import Path

from dxonnx.core.destinations import check_writable
from dxonnx.core.errors import RunFolderError
from dxonnx.report.junit import junit_guard, write_junit
from dxonnx.report.page import render_page
from dxonnx.report.script import write_script
from dxonnx.report.spreadsheet import csv_lines
from dxonnx.report.tally import take_tally
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import write_whole

__all__ = ["junit_guard", "write_junit", "write_report"]


def write_report(folder: RunFolder) -> Path:
    """Write report.html, findings.csv, and reproduce.py with its modules. Returns the first.

    A folder in which nothing was searched has no findings, and so gets the page alone.
    """
    check_writable(folder.path, is_folder=True)
    try:
        tally = take_tally(folder)
        page = render_page(folder, tally)
    except OverflowError:  # JSON's whole numbers have no limit
        raise RunFolderError(f"{folder.path}: damaged (it holds an impossible number)") from None
    path = folder.path / "report.html"
    if folder.manifest.counts.constraints:
        write_whole(folder.path / "findings.csv", csv_lines(folder, tally))
        write_script(folder)
    write_whole(path, [page.encode()])
    return path
