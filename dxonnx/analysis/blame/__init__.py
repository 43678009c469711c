"""Find the parts of a copy that its error comes from, by restoring them from the reference."""

from dxonnx.analysis.blame.result import Blame
from dxonnx.analysis.blame.run import blame

__all__ = ["Blame", "blame"]
