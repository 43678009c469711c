"""Copy some classes and functions, and all that they use, into the text of one file."""

from dxonnx.report.bundle.bundle import Bundle

__all__ = ["Bundle"]
