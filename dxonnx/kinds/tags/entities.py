"""Join the tags of neighbouring words into spans, by the IOB scheme and its relatives."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_PREFIXED = re.compile(r"([BIESLU])[-_](.+)")
OUTSIDE = "O"


class Entity(NamedTuple):
    first: int  # words
    last: int
    name: str


def entities(tags: Sequence[int], names: Sequence[str]) -> list[Entity]:
    """A tag with no prefix, such as a part of speech, is a span of one word."""
    found: list[Entity] = []
    is_open = False
    for at, tag in enumerate(tags):
        name = names[tag] if 0 <= tag < len(names) else f"tag {tag}"
        prefix, name = match.groups() if (match := _PREFIXED.fullmatch(name)) else ("S", name)
        if is_open and prefix in "IEL" and found[-1].name == name:
            found[-1] = found[-1]._replace(last=at)
        elif match or name != OUTSIDE:
            found.append(Entity(at, at, name))
        is_open = prefix in "BI"
    return found
