"""Methods that push a split to the most confident one within its constraint."""

from dxonnx.search.amplifiers import columns, grid, random, region, text

__all__ = ["columns", "grid", "random", "region", "text"]
