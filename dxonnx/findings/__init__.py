"""How an input becomes a finding, and how a finding is checked again."""

from dxonnx.findings.accounts import file_name
from dxonnx.findings.confirm import Seed, confirm, confirm_nonfinite, with_strongest
from dxonnx.findings.locate import Located, locate_models
from dxonnx.findings.replay import (
    check_on_cpu,
    cross_validate,
    now,
    recorded_heads,
    reload_ensembles,
)

__all__ = [
    "Located",
    "Seed",
    "check_on_cpu",
    "confirm",
    "confirm_nonfinite",
    "cross_validate",
    "file_name",
    "locate_models",
    "now",
    "recorded_heads",
    "reload_ensembles",
    "with_strongest",
]
