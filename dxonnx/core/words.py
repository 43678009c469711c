"""Numbers, predictions and other people's text, as they appear to a reader."""

import re

from dxonnx.portable.words import describe as describe
from dxonnx.portable.words import number as number

# Control characters are not valid in XML, and direction marks can reorder the text around them.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_SYNSET = re.compile(r"n\d{8} ([^,]+)")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def plain(text: str, most: int = 2000) -> str:
    """Anyone's text, printable and of bounded length."""
    return printable(text if len(text) <= most else text[: most - 1] + "…")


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


def rounded(value: float) -> str:
    """To the two digits that a sample can bear out."""
    return f"{value:,.0f}" if 10 <= value < 1e7 else f"{value:.2g}"


def measured(size: float, unit: str) -> str:
    """A unit is given in the plural, as in "grey levels of noise"."""
    shown = number(size)
    return shown + " " + (re.sub(r"s\b", "", unit, count=1) if shown == "1" else unit)
