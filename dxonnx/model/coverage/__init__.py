"""Coverage criteria, and the state that tracks one of them."""

from dxonnx.model.coverage.criterion import CRITERIA, NO_GOAL, Criterion, Profile, criterion_type
from dxonnx.model.coverage.state import Coverage, LayerCoverage
from dxonnx.model.coverage.subset import smallest_subset

__all__ = [
    "CRITERIA",
    "NO_GOAL",
    "Coverage",
    "Criterion",
    "LayerCoverage",
    "Profile",
    "criterion_type",
    "smallest_subset",
]
