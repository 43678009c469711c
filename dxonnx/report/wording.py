"""Numbers and other people's text, as they appear in a report."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import PureWindowsPath
from typing import Any

from dxonnx.spaces import InputSpace

# Control characters are not valid in XML, and direction marks can reorder the text around them.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_LISTED_VALUES = 10
_SYNSET = re.compile(r"n\d{8} ([^,]+)")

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


def plain(text: str, most: int = 2000) -> str:
    """Anyone's text, printable and of bounded length."""
    return _UNPRINTABLE.sub("\ufffd", text if len(text) <= most else text[: most - 1] + "…")


def brief(name: str) -> str:
    """ImageNet's classes are WordNet synsets, "n01440764 tench, Tinca tinca": one word will do."""
    synset = _SYNSET.match(name)
    return plain(synset[1] if synset else name, 100)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Never rounds some to none, nor most to all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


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


def column_moves(space: InputSpace, columns: Sequence[tuple[int, float, float]]) -> list[Move]:
    return [
        (space.column_name(at) if space.columns else f"column {at}", f"{old:.15g}", f"{new:.15g}")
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
