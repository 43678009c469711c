"""Methods that push a split to the most confident one within its constraint."""

from dxonnx.search.amplifiers import columns, grid, random, region, text
from dxonnx.search.amplifiers.peaks import Peaks

__all__ = ["Peaks", "columns", "grid", "random", "region", "text"]
