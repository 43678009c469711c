"""Decide, once for a whole source, which values are white and what lies behind transparency."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from dxonnx.core.config import Background
from dxonnx.core.errors import SeedError
from dxonnx.io.files import SeedFiles, UnreadableFile
from dxonnx.io.images.decode import Page, Pictures

T = TypeVar("T")
Entry = tuple[str, Page | UnreadableFile]  # a file's name, and one page of it

_USUAL_BITS = (8, 10, 12, 14, 16, 24, 32)
_INK_SAMPLE = 256
_LIGHT_INK = 200  # a mean brightness that would hardly show on white
_UNDERSHOOT = 0.1  # of the highest value: resizing and sharpening take black this far below 0


@dataclass(frozen=True)
class Levels:
    integer_white: float = 255
    float_white: float = 255
    note: str | None = None
    # Whether some file, judged alone as 0..1, 8 bits or 16 bits, would get another white. The
    # levels then count towards the seeds' fingerprint.
    differs_by_file: bool = False
    chosen: dict[str, float] = field(default_factory=dict)  # as in `ImageSpace.white_levels`


def visit(
    files: SeedFiles, entries: Sequence[Entry], use: Callable[[Pictures, Page], T]
) -> Iterator[T | UnreadableFile]:
    """The result of `use`, or why there is none, for each entry. A file is opened once."""
    for name, group in itertools.groupby(entries, lambda entry: entry[0]):
        pages = [page for _, page in group]
        done = 0
        try:
            with files.open(name) as file:
                pictures = Pictures(file)
                for page in pages:
                    try:
                        result = use(pictures, page) if isinstance(page, Page) else page
                    except UnreadableFile as cause:
                        result = cause
                    done += 1
                    yield result
        except UnreadableFile as cause:
            yield from [cause] * (len(pages) - done)


def choose_levels(
    files: SeedFiles, entries: Sequence[Entry], given: float | None, of_seeds: Mapping[str, float]
) -> Levels:
    """The white level of deep images: the least usual one that holds every value in the source.
    Data that goes with some seeds takes their levels, so that one value means one brightness."""
    deep = [
        (name, page) for name, page in entries if isinstance(page, Page) and page.depth != "8-bit"
    ]
    if given is not None:
        return Levels(given, given, differs_by_file=bool(deep))
    seen = [
        (page.depth, *found)
        for (_, page), found in zip(deep, visit(files, deep, Pictures.value_range), strict=True)
        if not isinstance(found, UnreadableFile)
    ]
    if not seen:
        return Levels()
    tops: dict[str, float] = {}
    for depth, _, high in seen:
        tops[_kind(depth)] = max(high, tops.get(_kind(depth), high))
    whites = {
        kind: of_seeds.get(kind) or _white(top, kind == "float") for kind, top in tops.items()
    }
    note = " ".join(
        _level_note(kind, tops[kind], white, kind in of_seeds) for kind, white in whites.items()
    )
    lowest = min(low for _, low, _ in seen)
    if lowest < -_UNDERSHOOT * max(tops.values()) and not of_seeds:
        raise SeedError(
            f"{files.path}: its images hold values down to {lowest:g}, and 8-bit seeds would lose "
            "all below 0. Save them as one .npy array, which keeps its units, or set [seeds] "
            "white_level to make them black"
        )
    if lowest < 0:
        note += f" Values below 0, down to {lowest:g}, became black."
    differs = any(
        high > 0 and whites[_kind(depth)] != _white_alone(depth, high) for depth, _, high in seen
    )
    note += " [seeds] white_level chooses another value for white."
    return Levels(whites.get("integer", 255), whites.get("float", 255), note, differs, whites)


def choose_background(
    files: SeedFiles, entries: Sequence[Entry], given: Background | None
) -> tuple[Background, str | None]:
    """The colour behind transparent pixels, on which the rest shows; and a note."""
    with_alpha = [entry for entry in entries if isinstance(entry[1], Page) and entry[1].has_alpha]
    if given or not with_alpha:
        return given or "none", None
    sample = with_alpha[:: -(-len(with_alpha) // _INK_SAMPLE)]
    inks = [ink for ink in visit(files, sample, Pictures.ink) if isinstance(ink, float)]
    if not inks and len(sample) == len(with_alpha):
        return "none", None
    colour: Background = "black" if inks and sum(inks) / len(inks) > _LIGHT_INK else "white"
    return colour, (
        f"{'Transparent' if inks else 'Any transparent'} pixels were put on {colour}; [seeds] "
        'background chooses "white", "black", or "none" to ignore transparency.'
    )


def _kind(depth: str) -> str:
    return "float" if depth == "float" else "integer"


def _level_note(kind: str, top: float, white: float, is_of_seeds: bool) -> str:
    reach = f"The {'floating-point' if kind == 'float' else 'deep'} images reach {top:.10g}"
    scaling = f"0..{white:.10g} was scaled to 0..255"
    if not is_of_seeds:
        return f"{reach}, so {scaling}."
    if top > white:
        return f"{reach}, but {scaling} as in the seeds, so greater values became white."
    return f"{reach}, and {scaling} as in the seeds."


def _white(top: float, is_float: bool) -> float:
    if is_float and top < 32:  # too dark for 8 bits; filters often overshoot 1
        return max(top, 1)
    return next((2**bits - 1 for bits in _USUAL_BITS if top < 2**bits), top)


def _white_alone(depth: str, top: float) -> float:
    if top > 255 or depth == "colour":
        return 65535
    return 1 if depth == "float" and top <= 1 else 255
