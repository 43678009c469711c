"""Strategies that propose inputs, and the loop that turns their hits into findings."""

from dxonnx.search.evaluator import Evaluator, OutOfTime
from dxonnx.search.guide import CoverageGuide
from dxonnx.search.loop import needs_gradients, search
from dxonnx.search.state import SearchState
from dxonnx.search.strategies.coverage import explore, nearest_seeds

__all__ = [
    "CoverageGuide",
    "Evaluator",
    "OutOfTime",
    "SearchState",
    "explore",
    "nearest_seeds",
    "needs_gradients",
    "search",
]
