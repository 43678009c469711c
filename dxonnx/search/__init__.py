"""Strategies that propose inputs, and the loop that turns their hits into findings."""

from dxonnx.search.explore import explore, nearest_seeds
from dxonnx.search.guide import Guide
from dxonnx.search.hunt import Hunt
from dxonnx.search.loop import search
from dxonnx.search.probe import OutOfTime, Probe

__all__ = ["Guide", "Hunt", "OutOfTime", "Probe", "explore", "nearest_seeds", "search"]
