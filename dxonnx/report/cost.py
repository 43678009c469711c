"""Sizes and times in words. They never enter a verdict."""

from collections.abc import Mapping
from typing import Any

from dxonnx.core.records.comparison import Cost
from dxonnx.core.words import counted

_UNITS = ((10**9, "GB"), (10**6, "MB"), (10**3, "kB"))
_SAME_SIZE = 0.02  # a file's names and metadata alone can move its size by this share


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def size(count: float) -> str:
    for unit, name in _UNITS:
        if count >= unit:
            return f"{_three_digits(count / unit)} {name}"
    return counted(round(count), "byte")


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "not timed"
    return f"{milliseconds:.2g} ms" if milliseconds < 1 else f"{_three_digits(milliseconds)} ms"


def _times(ratio: float) -> str:
    return f"{ratio:.0f} times" if ratio >= 10 else f"{ratio:.1f} times"


def is_smaller(own: Cost, reference: Cost) -> bool:
    return own.bytes < (1 - _SAME_SIZE) * reference.bytes


def size_against(own: Cost, reference: Cost) -> str:
    """Follows "It is"."""
    both = f"{size(own.bytes)} against {size(reference.bytes)}"
    if abs(own.bytes - reference.bytes) <= _SAME_SIZE * reference.bytes or not reference.bytes:
        return f"about the same size ({both})"
    share = own.bytes / reference.bytes
    if share >= 2:
        return f"{_times(share)} as large ({both})"
    if share > 1:
        return f"{share - 1:.0%} larger ({both})"
    return f"{min(1 - share, 0.99):.0%} smaller ({both})"


def time_against(own: Cost, reference: Cost) -> str:
    """Follows "It is". Empty if either was not timed."""
    if own.time_ratio is None:
        return ""
    both = f"{duration(own.milliseconds)} against {duration(reference.milliseconds)} for one input"
    if own.is_slower:
        return f"slower, taking {_times(own.time_ratio.value)} as long ({both})"
    if own.is_faster:
        return f"{_times(1 / own.time_ratio.value)} as fast ({both})"
    return f"not clearly faster or slower ({both})"


def against(own: Cost, reference: Cost) -> str:
    """A sentence about a copy, which names neither model."""
    by_size, by_time = size_against(own, reference), time_against(own, reference)
    joint = "but" if own.is_slower and is_smaller(own, reference) else "and"
    return f"It is {by_size}, {joint} {by_time}." if by_time else f"It is {by_size}."


def conditions(environment: Mapping[str, Any], provider: str, turns: int) -> str:
    """How the times were taken. `environment` is as a run records it."""
    if not turns:
        return ""
    threads = environment.get("threads")
    machine = f"on {environment.get('cpu') or 'this machine'}"
    if isinstance(threads, int):
        machine += f" with {counted(threads, 'thread')}"
    return (
        f"Each time is the median of {counted(turns, 'call')} with one input, taken in turns "
        f"{machine} ({provider}). Another machine may rank them otherwise. Times never enter a "
        "verdict."
    )
