"""Findings: how one is confirmed, stored, read back and replayed."""

from dxonnx.findings.confirm import Seed, confirm, confirm_nonfinite, file_name, rank
from dxonnx.findings.folder import MANIFEST, VALIDATION, VERIFICATION, RunFolder
from dxonnx.findings.locate import Located, locate_models
from dxonnx.findings.manifest import Manifest, Validation
from dxonnx.findings.panel import Panel
from dxonnx.findings.records import (
    Check,
    CoverageInput,
    Finding,
    Natural,
    NonFinite,
    Record,
    Result,
    Skipped,
)
from dxonnx.findings.replay import cross_validate, now, reload_panel
from dxonnx.findings.store import Store, check_unused, write_whole

__all__ = [
    "MANIFEST",
    "VALIDATION",
    "VERIFICATION",
    "Check",
    "CoverageInput",
    "Finding",
    "Located",
    "Manifest",
    "Natural",
    "NonFinite",
    "Panel",
    "Record",
    "Result",
    "RunFolder",
    "Seed",
    "Skipped",
    "Store",
    "Validation",
    "check_unused",
    "confirm",
    "confirm_nonfinite",
    "cross_validate",
    "file_name",
    "locate_models",
    "now",
    "rank",
    "reload_panel",
    "write_whole",
]
