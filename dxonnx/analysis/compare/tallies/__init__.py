"""What each kind of answer adds to a comparison: its classes, figures and plain causes."""

from dxonnx.analysis.compare.tallies.base import Tally
from dxonnx.oracles import Oracle

__all__ = ["TALLIES", "Tally"]

TALLIES: dict[type, type[Tally]] = {
    Oracle: Tally,
}
