"""What the readers of labels still call."""

from dxonnx.io.tables.read import npz_table as npz_sheet
from dxonnx.io.tables.sheet import Sheet as open_sheet

__all__ = ["npz_sheet", "open_sheet"]
