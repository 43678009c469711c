"""Numbers and other people's text, as they appear in a report."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import PureWindowsPath
from typing import Any

from dxonnx.spaces import Space

_LISTED_VALUES = 10

_CHANGES = {
    "light": "The whole image made brighter or darker",
    "occlusion": "One patch painted over",
    "blackout": "Rectangles set to black",
    "linf": "Noise added to every value",
    "contrast": "Contrast raised or lowered",
    "blur": "The image blurred",
    "rotate": "The image rotated",
    "shift": "The image shifted",
    "zoom": "The image zoomed",
    "features": "Some columns changed",
}

Move = tuple[str, str, str]  # what changed, from what, to what


def moment(stamp: str) -> str:
    try:
        time = datetime.fromisoformat(stamp)
    except ValueError:
        return stamp
    return f"{time.day} {time:%B %Y, %H:%M %Z}".strip()


def base_name(path: object) -> str:
    """Without the folders, which say nothing to a reader on another machine."""
    return PureWindowsPath(str(path)).name


def kind_of_change(spec: str) -> str:
    name = spec.partition(":")[0].strip().lower()
    return _CHANGES.get(name, name)


def column_moves(space: Space, columns: Sequence[tuple[int, float, float]]) -> list[Move]:
    return [
        (space.columns[at] if space.columns else f"column {at}", f"{old:.15g}", f"{new:.15g}")
        for at, old, new in columns
    ]


def setting(value: Any) -> str:
    """A value from run.json on one line. It may be a list with one entry per column."""
    if isinstance(value, dict):
        return setting([f"{key} = {setting(each)}" for key, each in value.items()])
    if isinstance(value, list | tuple):
        if len(value) > _LISTED_VALUES and isinstance(value[0], float):
            return f"({len(value):,} values)"
        shown = ", ".join(setting(each) for each in value[:_LISTED_VALUES])
        return shown + f", … ({len(value):,} in all)" * (len(value) > _LISTED_VALUES)
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)
