"""Find the parts of a copy that its error comes from, by restoring them from the reference."""

from dxonnx.tools.blame.result import Blame
from dxonnx.tools.blame.run import blame

__all__ = ["Blame", "blame"]
