"""Find the smallest change to a copy that makes it pass, and judge it on other seeds."""

from dxonnx.tools.mend.result import Mend
from dxonnx.tools.mend.run import mend

__all__ = ["Mend", "mend"]
