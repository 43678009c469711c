"""What views return. It is plain data, which the templates escape: no view writes HTML."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from PIL import Image

Mark = Literal["", "strong", "quiet", "raised", "lowered", "removed", "added"]


@dataclass(frozen=True)
class Span:
    """A stretch of anyone's text. Its spaces and line breaks are kept."""

    text: str
    mark: Mark = ""


Line = Sequence[Span]


@dataclass(frozen=True)
class Passage:
    """A box of marked-up lines. The page cuts each span at 2,000 characters."""

    lines: Sequence[Line]
    caption: str = ""


@dataclass(frozen=True)
class Figure:
    image: Image.Image  # in the mode "L" or "RGB"; the page shrinks it to a preview
    caption: str
    alt: str = ""  # for a reader who cannot see it, if the caption is not enough
    sound: str = ""  # what it shows, to play: a data URI, for as long as the page has room
    sound_file: str = ""  # the same in the run folder


@dataclass(frozen=True)
class Strip:
    """Pictures of one shape, side by side."""

    figures: Sequence[Figure]
    caption: str = ""


Exhibit = Passage | Strip
