"""The run folder: what it holds, and how it is read and written."""

from dxonnx.run_folder.manifest import Manifest, Validation
from dxonnx.run_folder.reader import MANIFEST, VALIDATION, VERIFICATION, RunFolder
from dxonnx.run_folder.records import (
    Check,
    CoverageInput,
    Finding,
    Natural,
    NonFinite,
    Record,
    Result,
    Skipped,
    Strongest,
    rank,
)
from dxonnx.run_folder.writer import Store, check_unused, write_whole

__all__ = [
    "MANIFEST",
    "VALIDATION",
    "VERIFICATION",
    "Check",
    "CoverageInput",
    "Finding",
    "Manifest",
    "Natural",
    "NonFinite",
    "Record",
    "Result",
    "RunFolder",
    "Skipped",
    "Store",
    "Strongest",
    "Validation",
    "check_unused",
    "rank",
    "write_whole",
]
